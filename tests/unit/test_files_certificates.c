/* The certificates check's judge, on a clock of the test's choosing. */
#include "probes/files/certificates.h"
#include "tests/unit/verdicts.h"

#define EPOCH (1000 * DAY)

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
        Verdict found = judge_lifetimes(&lifetime, 1, (Verdict){0}, cases[i].wall);
        assert_string_equal(reason_name(found.reason), reason_name(cases[i].reason));
        assert_non_null(strstr(found.message, cases[i].text));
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
    assert_verdict(judge_lifetimes(all, 3, none, 0), "Valid", OK, "/mine");
    assert_verdict(judge_lifetimes(all, 3, none, EPOCH), "Expiring", WARNING, "/mine");
    assert_verdict(judge_lifetimes(all, 3, none, EPOCH + 12 * DAY), "Expired", CRITICAL, "/mine");
    assert_verdict(judge_lifetimes(all + 2, 1, none, EPOCH), "Expiring", WARNING, "CA \"CN=old\" in /ca");
    assert_verdict(judge_lifetimes(all + 2, 1, none, EPOCH), "Expiring", WARNING, "restart etcd");
    assert_verdict(judge_lifetimes(all, 3, unreadable, EPOCH), "Unreadable", UNKNOWN, "gone");
    assert_verdict(judge_lifetimes(all, 3, unreadable, 2 * EPOCH), "Expired", CRITICAL, "/mine");
    assert_verdict(judge_lifetimes(all, 3, mismatch, EPOCH), "KeyMismatch", CRITICAL, "key");
}

static void test_the_verdict_is_that_of_the_worst_certificate_or_fault(UNUSED void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        Verdict none = {0}, fault = roll(&seed, 4) ? none : verdict(REASON_UNREADABLE, "gone");
        Lifetime all[4] = {0};
        size_t count = 1 + roll(&seed, COUNT_OF(all));
        int worst = level_severity(fault.level);
        for (size_t i = 0; i < count; i++) {
            all[i].start = EPOCH + 20 * DAY - roll(&seed, 300) * DAY;
            all[i].end = all[i].start + roll(&seed, 900) * DAY;
            int own = severity_of(judge_lifetimes(&all[i], 1, none, EPOCH));
            assert_true(own > 0 || (all[i].start <= EPOCH && EPOCH < all[i].end));
            worst = own > worst ? own : worst;
        }
        assert_int_equal(severity_of(judge_lifetimes(all, count, fault, EPOCH)), worst);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_notice_is_thirty_days_or_a_tenth_of_the_life),
        cmocka_unit_test(test_the_worst_and_then_the_soonest_is_named),
        cmocka_unit_test(test_the_verdict_is_that_of_the_worst_certificate_or_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
