#include "probes/etcd/call.h"

#include <inttypes.h>
#include <string.h>

#include "probes/etcd/reply.h"
#include "probes/etcd/url.h"

void etcd_call(const ProbeHost *host, HttpClient *client, const Call *call)
{
    static const char empty_message[5] = {0};
    /* RangeRequest{key: "\0", serializable: true, count_only: true}, after gRPC's flag byte and length. */
    static const char range_message[] = {0, 0, 0, 0, 7, 0x0a, 1, 0, 0x38, 1, 0x48, 1};
    AUTO_STRINGS Strings headers = {0};
    if (call->grpc) {
        strings_add(&headers, "Content-Type: application/grpc");
        strings_add(&headers, "TE: trailers");
    } else if (call->body) {
        strings_add(&headers, "Content-Type: application/json");
        /* Under --client-cert-auth, this header keeps etcd from taking a call without a token for one by its own
         * certificate, and makes it log a warning, even with auth off. So it is left out where that cannot matter:
         * with auth on, a token decides alone, and a certificate that has a name is refused by the gateway. */
        if (!call->anonymous || call->token)
            strings_add(&headers, "Accept:");
    }
    if (call->token)
        *LIST_ADD(&headers) = xasprintf("%s: %s", call->grpc ? "token" : "Authorization", call->token);
    if (call->deadline) {
        *LIST_ADD(&headers) = xasprintf("Grpc-Timeout: %" PRIu64 "m", call->deadline / MILLISECOND);
        strings_add(&headers, "Grpc-Metadata-hasleader: true");
    }

    EtcdUrl url;
    etcd_url_parse(call->url, &url);
    const char *over_socket = url.tls ? "https://localhost" : "http://localhost";
    AUTO_FREE char *address = xasprintf("%s%s", url.socket ? over_socket : url.text, call->path);
    const char *body = call->body;
    size_t length = body ? strlen(body) : 0;
    if (call->grpc) {
        bool range = text_equal(call->path, GRPC_RANGE_PATH);
        body = range ? range_message : empty_message;
        length = range ? sizeof(range_message) : sizeof(empty_message);
    }
    http_send(client, &(HttpRequest){.url = address,
                                     .socket = url.socket,
                                     .jobs = host->jobs,
                                     .patience = host->settings->timeout / 2,
                                     .body = body,
                                     .body_length = length,
                                     .headers = &headers,
                                     .trust = call->any_name || url.socket ? TRUST_ANY_NAME : TRUST_VERIFIED,
                                     .http2 = call->grpc,
                                     .limit = text_equal(call->path, METRICS_PATH) ? METRICS_LIMIT : REPLY_LIMIT,
                                     .timeout = call->timeout});
}
