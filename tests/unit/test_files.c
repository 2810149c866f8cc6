/* The `certificates` and `drift` checks, on a clock of the test's choosing. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "common/file.h"
#include "probes/files/certificates.h"
#include "probes/files/drift.h"

#define EPOCH (1000 * DAY)

static void assert_verdict(Verdict found, Reason reason, const char *text)
{
    if (found.reason != reason || !strstr(found.message, text))
        fail_msg("%s \"%s\", not %s with \"%s\"", reason_name(found.reason), found.message, reason_name(reason), text);
}

static Verdict judge_lifetimes(Lifetime *lifetimes, size_t count, Verdict fault, Usec wall)
{
    Place place = {.at = {[PLACE_SERVER_CERT_FILE] = "/s", [PLACE_CERT_FILE] = "/mine", [PLACE_PEER_CA_FILE] = "/ca"}};
    return certificates_judge(&(CertificateFacts){.lifetimes = {lifetimes, count}, .fault = fault}, &place, wall);
}

static void test_notice_is_thirty_days_or_a_tenth_of_the_life(UNUSED void **state)
{
    static const struct {
        Usec life, wall;
        Reason reason;
        const char *text;
    } cases[] = {
        {365 * DAY, EPOCH - 1, REASON_NOT_YET_VALID, "until 1972-09-27T00:00:00Z"},
        {365 * DAY, EPOCH, REASON_VALID, "server certificate /s, at 1973-09-27"},
        {365 * DAY, EPOCH + 335 * DAY, REASON_VALID, ""},
        {365 * DAY, EPOCH + 335 * DAY + 1, REASON_EXPIRING, "in 29d"},
        {365 * DAY, EPOCH + 365 * DAY, REASON_EXPIRED, "/s expired at 1973-09-27"},
        {10 * HOUR, EPOCH + 9 * HOUR, REASON_VALID, ""},
        {10 * HOUR, EPOCH + 9 * HOUR + 1, REASON_EXPIRING, "in 59m"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Lifetime lifetime = {ROLE_SERVER, EPOCH, EPOCH + cases[i].life, ""};
        assert_verdict(judge_lifetimes(&lifetime, 1, (Verdict){0}, cases[i].wall), cases[i].reason, cases[i].text);
    }
}

static void test_the_worst_and_then_the_soonest_is_named(UNUSED void **state)
{
    Lifetime all[] = {
        {ROLE_SERVER, 0, EPOCH + 20 * DAY, ""},
        {ROLE_CLIENT, 0, EPOCH + 10 * DAY, ""},
        {ROLE_PEER_CA, 0, EPOCH + 15 * DAY, "CN=old"},
    };
    Verdict none = {0}, unreadable = verdict(REASON_UNREADABLE, "gone"), mismatch = verdict(REASON_KEY_MISMATCH, "key");
    assert_verdict(judge_lifetimes(all, 3, none, 0), REASON_VALID, "/mine");
    assert_verdict(judge_lifetimes(all, 3, none, EPOCH), REASON_EXPIRING, "/mine");
    assert_verdict(judge_lifetimes(all, 3, none, EPOCH + 12 * DAY), REASON_EXPIRED, "/mine");
    assert_verdict(judge_lifetimes(all + 2, 1, none, EPOCH), REASON_EXPIRING, "CA \"CN=old\" in /ca");
    assert_verdict(judge_lifetimes(all + 2, 1, none, EPOCH), REASON_EXPIRING, "restart etcd");
    assert_verdict(judge_lifetimes(all, 3, unreadable, EPOCH), REASON_UNREADABLE, "gone");
    assert_verdict(judge_lifetimes(all, 3, unreadable, 2 * EPOCH), REASON_EXPIRED, "/mine");
    assert_verdict(judge_lifetimes(all, 3, mismatch, EPOCH), REASON_KEY_MISMATCH, "key");
}

static void test_drift_names_each_changed_file_once(UNUSED void **state)
{
    Subject subject = {0};
    InputFacts inputs[INPUT_COUNT] = {{.path = "/bin"}, {.path = "/conf"}, {.path = "/ca"}, {.path = "/ca"}};
    assert_verdict(drift_judge(inputs, &subject), REASON_CURRENT, "no change since");
    inputs[INPUT_CONFIG].change = CHANGE_UNSEEN;
    assert_verdict(drift_judge(inputs, &subject), REASON_CURRENT, "/conf was written");
    inputs[INPUT_BINARY].change = inputs[INPUT_SERVER_CA].change = inputs[INPUT_PEER_CA].change = CHANGE_CONTENT;
    assert_verdict(drift_judge(inputs, &subject), REASON_RESTART_PENDING, "binary /bin and the CA bundle /ca changed");
    inputs[INPUT_CONFIG].change = CHANGE_REMOVED;
    assert_verdict(drift_judge(inputs, &subject), REASON_RESTART_PENDING, "/conf was removed");
    inputs[INPUT_BINARY] = (InputFacts){.change = CHANGE_UNREADABLE, .error = -EACCES};
    assert_verdict(drift_judge(inputs, &subject), REASON_PERMISSION_DENIED, "binary");
}

static void test_skew_needs_two_known_versions(UNUSED void **state)
{
    Member members[] = {
        {.name = "new", .healthy = TRUTH_TRUE},
        {.name = "down", .version = "3.3.0"},
        {.name = "same", .healthy = TRUTH_TRUE, .version = "3.5.16"},
        {.name = "m2", .healthy = TRUTH_TRUE, .version = "3.4.23"},
    };
    Subject subject = {.target.report = {.membership = {.items = members, .count = COUNT_OF(members)}}};
    Report *report = &subject.target.report;
    InputFacts inputs[INPUT_COUNT] = {0};
    assert_verdict(drift_judge(inputs, &subject), REASON_CURRENT, "");
    TEXT_COPY(report->version, "3.5.16");
    assert_verdict(drift_judge(inputs, &subject), REASON_VERSION_SKEW, "3.5.16 while member m2 runs 3.4.23");
    report->membership.stale = true;
    assert_verdict(drift_judge(inputs, &subject), REASON_CURRENT, "");
    TEXT_COPY(subject.other_version.name, "etcd.b");
    TEXT_COPY(subject.other_version.version, "3.6.0");
    assert_verdict(drift_judge(inputs, &subject), REASON_VERSION_SKEW, "while etcd.b runs 3.6.0");
    inputs[INPUT_BINARY].change = CHANGE_CONTENT;
    assert_verdict(drift_judge(inputs, &subject), REASON_RESTART_PENDING, "");
}

static void test_a_late_first_look_proves_a_change_only_by_a_younger_ca(UNUSED void **state)
{
    static const char valid_from_epoch[] = "-----BEGIN CERTIFICATE-----\n"
                                           "MIHFMHmgAwIBAgIBATAFBgMrZXAwDTELMAkGA1UEAwwCY2EwHhcNNzIwOTI3MDAw\n"
                                           "MDAwWhcNNDAwMTAxMDAwMDAwWjANMQswCQYDVQQDDAJjYTAqMAUGAytlcAMhALFP\n"
                                           "1sijUpSgA1Bv0kK9/909C/V8mpxv1gDffw/mLf/PMAUGAytlcANBALYnwpG8x5z8\n"
                                           "cgmDbyB1bNuQfEd+VP+8LvBMLids6YoHLybx+eZv1/oeO1VN1uS6J5DV8QquN1gm\n"
                                           "WKIG9OKzzAY=\n"
                                           "-----END CERTIFICATE-----\n";
    AUTO_CLOSE int fd = memfd_create("ca", MFD_CLOEXEC);
    assert_int_equal(fd_write_all(fd, valid_from_epoch, strlen(valid_from_epoch)), 0);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    const struct {
        Usec started;
        Change change;
    } cases[] = {{EPOCH - HOUR, CHANGE_CONTENT}, {EPOCH - MINUTE, CHANGE_UNSEEN}, {clock_wall() + SECOND, CHANGE_NONE}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_JSON cJSON *baseline = cJSON_CreateObject(), *memo = cJSON_CreateObject();
        for (int look = 0; look < 2; look++)
            assert_int_equal(drift_of_file(INPUT_SERVER_CA, path, cases[i].started, baseline, memo).change,
                             cases[i].change);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_notice_is_thirty_days_or_a_tenth_of_the_life),
        cmocka_unit_test(test_the_worst_and_then_the_soonest_is_named),
        cmocka_unit_test(test_drift_names_each_changed_file_once),
        cmocka_unit_test(test_skew_needs_two_known_versions),
        cmocka_unit_test(test_a_late_first_look_proves_a_change_only_by_a_younger_ca),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
