/* The drift check's judge, and its first look at a file. */
#include <sys/mman.h>

#include "common/file.h"
#include "probes/files/drift.h"
#include "tests/unit/verdicts.h"

#define EPOCH (1000 * DAY)

static void test_drift_names_each_changed_file_once(UNUSED void **state)
{
    Subject subject = {0};
    InputFacts inputs[INPUT_COUNT] = {{.path = "/bin"}, {.path = "/conf"}, {.path = "/ca"}, {.path = "/ca"}};
    assert_verdict(drift_judge(inputs, &subject), "Current", OK, "no change since");
    inputs[INPUT_CONFIG].change = CHANGE_UNSEEN;
    assert_verdict(drift_judge(inputs, &subject), "Current", OK, "/conf was written");
    inputs[INPUT_BINARY].change = inputs[INPUT_SERVER_CA].change = inputs[INPUT_PEER_CA].change = CHANGE_CONTENT;
    assert_verdict(drift_judge(inputs, &subject), "RestartPending", WARNING,
                   "binary /bin and the CA bundle /ca changed");
    inputs[INPUT_CONFIG].change = CHANGE_REMOVED;
    assert_verdict(drift_judge(inputs, &subject), "RestartPending", WARNING, "/conf was removed");
    inputs[INPUT_BINARY] = (InputFacts){.change = CHANGE_UNREADABLE, .error = -EACCES};
    assert_verdict(drift_judge(inputs, &subject), "PermissionDenied", UNKNOWN, "binary");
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
    assert_verdict(drift_judge(inputs, &subject), "Current", OK, "");
    TEXT_COPY(report->version, "3.5.16");
    assert_verdict(drift_judge(inputs, &subject), "VersionSkew", WARNING, "3.5.16 while member m2 runs 3.4.23");
    report->membership.stale = true;
    assert_verdict(drift_judge(inputs, &subject), "Current", OK, "");
    TEXT_COPY(subject.other_version.name, "etcd.b");
    TEXT_COPY(subject.other_version.version, "3.6.0");
    assert_verdict(drift_judge(inputs, &subject), "VersionSkew", WARNING, "while etcd.b runs 3.6.0");
    inputs[INPUT_BINARY].change = CHANGE_CONTENT;
    assert_verdict(drift_judge(inputs, &subject), "RestartPending", WARNING, "");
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
        cmocka_unit_test(test_drift_names_each_changed_file_once),
        cmocka_unit_test(test_skew_needs_two_known_versions),
        cmocka_unit_test(test_a_late_first_look_proves_a_change_only_by_a_younger_ca),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
