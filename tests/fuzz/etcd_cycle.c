/* The whole etcd probe, under any order of replies, failures, polls and pauses. */
#include <stddef.h>
#include <string.h>

#include "probes/etcd/prober.h"
#include "tests/fuzz/fuzz.h"

#define STEP_MARK "\n> "
#define PASSWORD "open-sesame"
/* The longest honest run of requests is a cycle that logs in, and starts over twice. */
#define REQUESTS_PER_POLL_LIMIT 40

typedef struct Play {
    Stage stage; /* first, so that on_sent() finds the rest */
    ProbeHost host;
    Prober *prober;
    bool password_echoed; /* the input holds it too */
    bool owed;            /* a poll has had no outcome yet */
    bool heard_200, was_ready;
    size_t requests; /* to the local member, since time last passed */
} Play;

static Play *play_of(ProbeHost *host)
{
    return (Play *)(void *)((char *)host - offsetof(Play, host));
}

static bool only_reads(const char *url)
{
    static const char *const paths[] = {"/version",
                                        "/metrics",
                                        "/readyz",
                                        "/health?serializable=true",
                                        "/v3/maintenance/status",
                                        "/v3/cluster/member/list",
                                        "/v3/kv/range",
                                        "/etcdserverpb.KV/Range",
                                        "/etcdserverpb.Maintenance/Status"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (text_ends_with(url, paths[i]))
            return true;
    return false;
}

static void on_sent(Stage *stage, const void *owner, const HttpRequest *request)
{
    Play *play = (Play *)stage;
    bool local = owner == play->prober;
    bool login =
        local && text_equal(text_after(request->url, prober_place(play->prober, PLACE_URL)), "/v3/auth/authenticate");
    require_clean(request->url);
    REQUIRE(login || only_reads(request->url), request->url);
    REQUIRE(login || !request->body || !memmem(request->body, request->body_length, PASSWORD, strlen(PASSWORD)),
            request->url);
    REQUIRE(local || !request->socket, request->socket);
    EACH (header, request->headers) {
        require_clean(*header);
        bool token = text_after(*header, "Authorization:") || text_after(*header, "token:");
        REQUIRE(!token || local || (text_after(request->url, "https://") && request->trust == TRUST_VERIFIED),
                request->url);
    }
    play->requests += local;
    REQUIRE(play->requests <= REQUESTS_PER_POLL_LIMIT, request->url);
}

static void on_reported(ProbeHost *host)
{
    const Report *report = &host->target->report;
    require_clean(report->version);
    require_membership(&report->membership);
    EACH (condition, &report->conditions)
        require_clean(condition->message);
}

static void on_concluded(ProbeHost *host, const Outcome *outcome)
{
    Play *play = play_of(host);
    const Verdict *found = &outcome->verdict;
    require_verdict(*found);
    REQUIRE(outcome->contact == CONTACT_REFUSED || reason_is_live(found->reason), found->message);
    REQUIRE(play->heard_200 || !reason_is_ready(found->reason), found->message);
    REQUIRE(play->password_echoed || !strstr(found->message, PASSWORD), found->message);
    play->owed = false;
    play->was_ready |= reason_is_ready(found->reason);
    host->target->results[CHECK_DAEMON].verdict = *found;
    on_reported(host);
}

static bool timer_is_armed(const Play *play)
{
    return sd_event_source_get_enabled(play->prober->timer, NULL) > 0;
}

/* "PART-OF-URL STATUS" and the body below. A status under 100 is a Transfer that failed. */
static bool give_reply(Play *play, const char *step, size_t length)
{
    AUTO_FREE char *url = xstrndup(step, strcspn(step, " \n"));
    const char *newline = memchr(step, '\n', length);
    int status = (int)(strtoul(step + strlen(url), NULL, 10) % 1000);
    HttpReply reply = {.transfer = status < 100 ? 1 + status % TRANSFER_BROKEN : TRANSFER_DONE, .body = ""};
    if (reply.transfer != TRANSFER_DONE)
        reply.error = "it failed";
    else
        reply = (HttpReply){.status = status,
                            .body = newline ? newline + 1 : "",
                            .length = newline ? length - (size_t)(newline + 1 - step) : 0};
    if (reply.transfer == TRANSFER_TIMED_OUT)
        play->requests = 0;
    play->heard_200 |= status == 200;
    return stage_reply(&play->stage, url, &reply);
}

static void take_step(Play *play, const Part *step)
{
    const char *seconds = text_after(step->text, "poll ");
    if (seconds) {
        play->stage.now += strtoul(seconds, NULL, 10) % 1000 * SECOND;
        play->requests = 0;
        play->owed = true;
        etcd_probe.poll(play->prober);
    } else if (!text_equal(step->text, "timer")) {
        give_reply(play, step->text, step->length);
    } else if (timer_is_armed(play)) {
        play->requests = 0;
        timer_arm(play->prober->timer, 0);
        sd_event_run(play->host.loop, 0);
    }
    stage_work(&play->stage);
    etcd_probe.verdicts_changed(play->prober);
    const Prober *prober = play->prober;
    REQUIRE(!play->owed || http_busy(prober->client) || http_busy(prober->grpc) || timer_is_armed(play),
            "a poll is left with no outcome, and nothing to wait for");
}

typedef LIST(Part) Script;

static Script read_script(const Part *part)
{
    Script script = {0};
    const char *end = part->text + part->length;
    for (const char *at = text_after(part->text, "> "); at;) {
        const char *mark = memmem(at, (size_t)(end - at), STEP_MARK, strlen(STEP_MARK));
        size_t length = (size_t)((mark ? mark : end) - at);
        *LIST_ADD(&script) = (Part){memcpy(xcalloc(length + 1, 1), at, length), length};
        at = mark ? mark + strlen(STEP_MARK) : NULL;
    }
    return script;
}

static void script_clear(Script *script)
{
    EACH (step, script)
        free(step->text);
    free(script->items);
}

/* A server that keeps to its last replies must not be asked without end. One that makes us wait sets the pace itself.
 */
static void repeat_replies(Play *play, const Script *script)
{
    play->stage.now += SECOND;
    play->requests = 0;
    etcd_probe.poll(play->prober);
    stage_work(&play->stage);
    for (size_t replies = 0, i = script->count; i > 0 && replies <= 2 * REQUESTS_PER_POLL_LIMIT;) {
        const Part *step = &script->items[--i];
        if (give_reply(play, step->text, step->length)) {
            replies++;
            i = script->count;
        }
    }
}

static void configure(Place *place, const char *words)
{
    place_set(place, PLACE_URL, strstr(words, "tls") ? "https://127.0.0.1:2379" : "http://127.0.0.1:2379");
    place_set(place, PLACE_METRICS_URL, strstr(words, "metrics") ? "http://127.0.0.1:2381" : NULL);
    place_set(place, PLACE_GRPC_URL, strstr(words, "grpc") ? "https://127.0.0.1:2382" : NULL);
    place_set(place, PLACE_CERT_FILE, strstr(words, "nameless") ? "/cert" : NULL);
    place_set(place, PLACE_USER, strstr(words, "user") ? "monitor" : NULL);
    place_set(place, PLACE_PASSWORD_FILE, place->at[PLACE_USER] ? "/password" : NULL);
}

/* Words for the set-up, then steps that each start with "> ": "poll SECONDS-LATER", "timer", or a reply. Then a file,
 * which may hide the usual certificate or password. */
static bool fuzz_cycle(Part *parts)
{
    static const char cert[] = "/cert\nit has no name", password[] = "/password\n" PASSWORD "\r\n";
    Part files[PART_LIMIT] = {parts[2], {(char *)cert, strlen(cert)}, {(char *)password, strlen(password)}};
    CLEANUP(target_clear) Target target = {.name = "etcd.a", .kind = KIND_ETCD};
    Settings settings = {.interval = SECOND, .timeout = 3 * SECOND, .host_interval = MINUTE};
    Play play = {.stage = {.now = DAY, .sent = on_sent},
                 .host = {.settings = &settings,
                          .target = &target,
                          .once = strstr(parts[0].text, "once"),
                          .settled = strstr(parts[0].text, "settled"),
                          .concluded = on_concluded,
                          .reported = on_reported},
                 .password_echoed = memmem(parts[1].text, parts[1].length, PASSWORD, strlen(PASSWORD))};
    configure(&target.place, parts[0].text);
    pretend_files(files);
    REQUIRE(sd_event_new(&play.host.loop) == 0, "no event loop");
    stage_open(&play.stage);
    play.prober = etcd_probe.create(&play.host);

    CLEANUP(script_clear) Script script = read_script(&parts[1]);
    EACH (step, &script)
        take_step(&play, step);
    repeat_replies(&play, &script);

    etcd_probe.destroy(play.prober);
    stage_close(&play.stage);
    sd_event_unref(play.host.loop);
    return play.was_ready;
}

const Parser etcd_cycle_parsers[] = {{"etcd", "etcd-cycle", fuzz_cycle}, {0}};
