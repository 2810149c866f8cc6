#include "agent/serve/health.h"

#include <stdio.h>
#include <string.h>

#define PASS 200
#define FAIL 503

static const Target *find_target(const View *view, const Request *request, Reply *reply)
{
    const Target *target = snapshot_find(view->snapshot, request->name);
    if (!target)
        reply_text(reply, 404, "unknown target %.*s%s", NAME_SIZE, request->name,
                   view->snapshot->first_pass_over ? ": `storvigil status` lists the targets"
                                                   : ": the agent is still looking for targets");
    return target;
}

static void tell_daemon_verdict(Reply *reply, bool pass, const Target *target)
{
    const Verdict *daemon = &target->results[CHECK_DAEMON].verdict;
    reply_text(reply, pass ? PASS : FAIL, "%s: %s", reason_name(daemon->reason), daemon->message);
}

void render_target_live(const View *view, const Request *request, Reply *reply)
{
    const Target *target = find_target(view, request, reply);
    if (!target)
        return;
    tell_daemon_verdict(reply, target_is_live(target) || target->maintenance.on, target);
    if (target->maintenance.on)
        reply_line(reply, "in maintenance%s%s", target->maintenance.reason[0] ? ": " : "", target->maintenance.reason);
}

void render_target_ready(const View *view, const Request *request, Reply *reply)
{
    const Target *target = find_target(view, request, reply);
    if (target)
        tell_daemon_verdict(reply, target_is_ready(target), target);
}

void render_target_healthy(const View *view, const Request *request, Reply *reply)
{
    const Target *target = find_target(view, request, reply);
    if (!target)
        return;
    reply_start(reply, PASS, TYPE_TEXT);
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        const Result *result = &target->results[check];
        if (result->present)
            reply_line(reply, "%s %s%s %s: %s", check_name(check), level_name(result->verdict.level),
                       result->ignored ? " (ignored)" : "", reason_name(result->verdict.reason),
                       result->verdict.message);
        if (result_is_unhealthy(target, check))
            reply->status = FAIL;
    }
}

/* The node's forms, in kube-apiserver's format: one line for each thing that is looked at. */

typedef struct Exclusion {
    const Target *target;
    CheckId check; /* CHECK_COUNT for all */
} Exclusion;

typedef LIST(Exclusion) Exclusions;

static Exclusion parse_exclusion(const Snapshot *snapshot, const char *text)
{
    const Target *target = snapshot_find(snapshot, text);
    const char *slash = strrchr(text, '/');
    for (CheckId check = 0; !target && slash && check < CHECK_COUNT; check++)
        if (text_equal(slash + 1, check_name(check))) {
            AUTO_FREE char *name = xstrndup(text, (size_t)(slash - text));
            return (Exclusion){snapshot_find(snapshot, name), check};
        }
    return (Exclusion){target, CHECK_COUNT};
}

static Exclusions read_exclusions(const Snapshot *snapshot, const Request *request, Buffer *unmatched)
{
    Exclusions exclusions = {0};
    EACH (parameter, &request->parameters) {
        AUTO_FREE char *copy = text_equal(parameter->name, "exclude") ? xstrdup(parameter->value) : NULL;
        for (char *rest = copy, *text; (text = strsep(&rest, ","));) {
            text = text_trim(text);
            Exclusion exclusion = parse_exclusion(snapshot, text);
            if (exclusion.target)
                *LIST_ADD(&exclusions) = exclusion;
            else if (*text)
                buffer_join(unmatched, "\",\"", text);
        }
    }
    return exclusions;
}

static bool is_excluded(const Exclusions *exclusions, const Target *target, CheckId check)
{
    EACH (exclusion, exclusions)
        if (exclusion->target == target && (exclusion->check == check || exclusion->check == CHECK_COUNT))
            return true;
    return false;
}

static void list_failure(Reply *reply, const char *name, const char *check, const Verdict *verdict)
{
    reply->status = FAIL;
    reply_line(reply, "[-]%s failed: %s%s%s: %s", name, check ? check : "", check ? " " : "",
               reason_name(verdict->reason), verdict->message);
}

static void list_agent(const View *view, bool needs_first_pass, Reply *reply)
{
    reply_start(reply, PASS, TYPE_TEXT);
    Verdict problem;
    if (view->stale) {
        problem =
            verdict(REASON_STALE, "it has reported nothing for %s: see `journalctl -u storvigil`", DURATION(view->age));
    } else if (needs_first_pass && !view->snapshot->first_pass_over) {
        problem = verdict(REASON_PENDING, "its first pass is not over");
    } else {
        reply_line(reply, "[+]agent ok");
        return;
    }
    list_failure(reply, "agent", NULL, &problem);
}

static void conclude(const Request *request, Reply *reply)
{
    if (reply->status == PASS && !request_flag(request, "verbose")) {
        buffer_clear(&reply->body);
        buffer_puts(&reply->body, "ok");
    } else {
        reply_line(reply, "%s check %s", request->path + 1, reply->status == PASS ? "passed" : "failed");
    }
}

static void list_target(const Target *target, const Exclusions *exclusions, bool (*fails)(const Target *, CheckId),
                        Reply *reply)
{
    bool failed = false, excluded = is_excluded(exclusions, target, CHECK_COUNT);
    for (CheckId check = 0; check < CHECK_COUNT; check++) {
        if (!fails(target, check))
            continue;
        if (is_excluded(exclusions, target, check)) {
            excluded = true;
        } else {
            list_failure(reply, target->name, check == CHECK_DAEMON ? NULL : check_name(check),
                         &target->results[check].verdict);
            failed = true;
        }
    }
    if (!failed)
        reply_line(reply, "[+]%s %sok", target->name,
                   excluded                                ? "excluded: "
                   : target->results[CHECK_DAEMON].ignored ? "ignored: "
                                                           : "");
}

static void render_node(const View *view, const Request *request, bool (*fails)(const Target *, CheckId), Reply *reply)
{
    AUTO_BUFFER Buffer unmatched = {0};
    Exclusions exclusions = read_exclusions(view->snapshot, request, &unmatched);
    list_agent(view, true, reply);
    EACH (target, &view->snapshot->targets)
        list_target(*target, &exclusions, fails, reply);
    free(exclusions.items);
    if (unmatched.length > 0)
        reply_line(reply, "warn: some health checks cannot be excluded: no matches for \"%s\"", unmatched.data);
    conclude(request, reply);
}

static bool blocks_readiness(const Target *target, CheckId check)
{
    return check == CHECK_DAEMON && target_blocks_readiness(target);
}

void render_agent_live(const View *view, const Request *request, Reply *reply)
{
    list_agent(view, false, reply);
    conclude(request, reply);
}

void render_node_ready(const View *view, const Request *request, Reply *reply)
{
    render_node(view, request, blocks_readiness, reply);
}

void render_node_healthy(const View *view, const Request *request, Reply *reply)
{
    render_node(view, request, result_is_unhealthy, reply);
}
