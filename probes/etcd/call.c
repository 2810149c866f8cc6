#include "probes/etcd/call.h"

#include <inttypes.h>
#include <string.h>

#include "probes/etcd/reply.h"
#include "probes/etcd/url.h"

void etcd_call(HttpClient *client, const Call *call)
{
    static const char empty_message[5] = {0};
    AUTO_STRINGS Strings headers = {0};
    if (call->grpc) {
        strings_add(&headers, "Content-Type: application/grpc");
        strings_add(&headers, "TE: trailers");
    } else if (call->body) {
        strings_add(&headers, "Content-Type: application/json");
        /* Under --client-cert-auth, etcd logs a warning for each call without a token that has this header. */
        if (!call->anonymous)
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
    size_t json_length = call->body ? strlen(call->body) : 0;
    http_send(client, &(HttpRequest){.url = address,
                                     .socket = url.socket,
                                     .body = call->grpc ? empty_message : call->body,
                                     .body_length = call->grpc ? sizeof(empty_message) : json_length,
                                     .headers = &headers,
                                     .trust = call->any_name || url.socket ? TRUST_ANY_NAME : TRUST_VERIFIED,
                                     .http2 = call->grpc,
                                     .limit = text_equal(call->path, METRICS_PATH) ? METRICS_LIMIT : REPLY_LIMIT,
                                     .timeout = call->timeout});
}
