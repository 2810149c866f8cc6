#include "probes/http.h"

#include <curl/curl.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

struct HttpClient {
    sd_event *loop;
    HttpDone *done;
    void *owner;
    CURLM *multi;
    CURL *easy;
    sd_event_source *timer;
    bool busy;
    Job *lookup; /* of the socket's path; one that is stuck serves later requests too */
    struct curl_slist *headers;
    Buffer body;
    size_t limit;
    char error[CURL_ERROR_SIZE];
};

static size_t on_body(char *data, UNUSED size_t one, size_t size, void *userdata)
{
    HttpClient *client = userdata;
    if (client->body.length + size > client->limit)
        return 0;
    buffer_append(&client->body, data, size);
    return size;
}

static Transfer classify(CURLcode code, long os_error, const char *error)
{
    switch (code) {
    case CURLE_OK:
        return TRANSFER_DONE;
    case CURLE_COULDNT_CONNECT:
        if (os_error == EAGAIN || os_error == ETIMEDOUT)
            return TRANSFER_TIMED_OUT;
        if (os_error == EACCES || os_error == EPERM)
            return TRANSFER_FORBIDDEN;
        return os_error == ECONNREFUSED || os_error == ENOENT || os_error == EHOSTUNREACH || os_error == ENETUNREACH
                   ? TRANSFER_REFUSED
                   : TRANSFER_NOT_SENT;
    case CURLE_OPERATION_TIMEDOUT:
        return TRANSFER_TIMED_OUT;
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_URL_MALFORMAT:
        return TRANSFER_NOT_SENT;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return TRANSFER_SERVER_UNTRUSTED;
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_BAD_FUNCTION_ARGUMENT: /* a key that cannot be used */
        return TRANSFER_CLIENT_UNTRUSTED;
    case CURLE_WRITE_ERROR:
        return TRANSFER_TOO_LARGE;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
        return TRANSFER_NOT_HTTP;
    case CURLE_GOT_NOTHING:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
        if (strstr(error, "wrong version number"))
            return TRANSFER_NOT_TLS;
        return strstr(error, " alert ") ? TRANSFER_CLIENT_UNTRUSTED : TRANSFER_CLOSED;
    default:
        return TRANSFER_BROKEN;
    }
}

static void advance(HttpClient *client, curl_socket_t fd, int events)
{
    int count = 0;
    curl_multi_socket_action(client->multi, fd, events, &count);
    const CURLMsg *message = curl_multi_info_read(client->multi, &count);
    if (!message)
        return;
    CURLcode code = message->data.result;
    long status = 0, os_error = 0, connections = 0;
    curl_easy_getinfo(client->easy, CURLINFO_NUM_CONNECTS, &connections);
    curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(client->easy, CURLINFO_OS_ERRNO, &os_error);
    curl_multi_remove_handle(client->multi, client->easy);

    AUTO_BUFFER Buffer body = client->body;
    client->body = (Buffer){0};
    client->busy = false;
    char error[CURL_ERROR_SIZE];
    TEXT_COPY(error, client->error[0] ? client->error : curl_easy_strerror(code));
    HttpReply reply = {.transfer = classify(code, os_error, error),
                       .error = error,
                       .connected = connections > 0,
                       .status = (int)status,
                       .body = buffer_text(&body),
                       .length = body.length};
    client->done(client->owner, &reply);
}

static int on_io(UNUSED sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    advance(userdata, fd,
            (events & (EPOLLIN | EPOLLHUP | EPOLLERR) ? CURL_CSELECT_IN : 0) |
                (events & EPOLLOUT ? CURL_CSELECT_OUT : 0));
    return 0;
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
    HttpClient *client = userdata;
    if (!client->lookup) {
        advance(client, CURL_SOCKET_TIMEOUT, 0);
    } else if (client->busy) {
        client->busy = false;
        client->done(client->owner, &(HttpReply){.transfer = TRANSFER_PATH_STUCK, .error = "", .body = ""});
    }
    return 0;
}

static int watch_socket(UNUSED CURL *easy, curl_socket_t fd, int what, void *userdata, void *assigned)
{
    HttpClient *client = userdata;
    sd_event_source *source = assigned;
    uint32_t events = (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0);
    if (what == CURL_POLL_REMOVE)
        sd_event_source_disable_unref(source);
    else if (source)
        sd_event_source_set_io_events(source, events);
    else if (sd_event_add_io(client->loop, &source, fd, events, on_io, client) >= 0)
        curl_multi_assign(client->multi, fd, source);
    return 0;
}

static int set_timer(UNUSED CURLM *multi, long milliseconds, void *userdata)
{
    HttpClient *client = userdata;
    if (milliseconds < 0)
        timer_disarm(client->timer);
    else
        timer_arm(client->timer, (Usec)milliseconds * MILLISECOND);
    return 0;
}

static void set_blob(CURL *easy, CURLoption option, const Buffer *content)
{
    struct curl_blob blob = {content->data, content->length, CURL_BLOB_NOCOPY};
    if (content->length > 0)
        curl_easy_setopt(easy, option, &blob);
}

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

HttpClient *http_new(sd_event *loop, const HttpIdentity *identity, HttpDone *done, void *owner)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    HttpClient *client = NEW(HttpClient);
    *client = (HttpClient){.loop = loop, .done = done, .owner = owner};
    client->timer = timer_new(loop, on_timer, client);
    CURLM *multi = client->multi = curl_multi_init();
    CURL *easy = client->easy = curl_easy_init();
    if (!multi || !easy)
        abort();
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi, CURLMOPT_TIMERDATA, client);

    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* or ending a request would wait for the resolver */
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "storvigil");
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, client->error);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, client);
    /* libcurl is to open no file: it would do so on the loop. */
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    if (identity) {
        set_blob(easy, CURLOPT_CAINFO_BLOB, &identity->ca);
        set_blob(easy, CURLOPT_SSLCERT_BLOB, &identity->cert);
        set_blob(easy, CURLOPT_SSLKEY_BLOB, &identity->key);
    }
    curl_easy_setopt(easy, CURLOPT_KEYPASSWD, ""); /* or OpenSSL would ask the terminal for one */
    return client;
}

static void start_transfer(HttpClient *client)
{
    curl_multi_add_handle(client->multi, client->easy);
    /* Sending now saves a turn of the loop. */
    int running = 0;
    curl_multi_socket_action(client->multi, CURL_SOCKET_TIMEOUT, 0, &running);
    if (running == 0)
        timer_arm(client->timer, 0);
}

/* What connect() asks of the filesystem, which libcurl calls on the loop. Any answer will do. */
static void look_up(void *path)
{
    UNUSED int r = access(path, W_OK);
}

static void looked_up(UNUSED void *path, void *owner)
{
    HttpClient *client = owner;
    client->lookup = NULL;
    if (client->busy)
        start_transfer(client);
}

void http_send(HttpClient *client, const HttpRequest *request)
{
    CURL *easy = client->easy;
    bool tls = text_after(request->url, "https:");
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, request->socket);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, (long)(request->trust != TRUST_ANYONE));
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, request->trust == TRUST_VERIFIED ? 2L : 0L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(request->timeout / MILLISECOND) + 1);
    /* HTTP/2 only on request: it loses the alert that explains a refused certificate. */
    long http2 = tls ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE;
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, request->http2 ? http2 : (long)CURL_HTTP_VERSION_1_1);
    /* libcurl 7.88 fails the second request on a connection that began as HTTP/2 without TLS. */
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)(request->close || (request->http2 && !tls)));
    if (request->body) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, (long)request->body_length);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    } else {
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    }
    curl_slist_free_all(TAKE(client->headers));
    for (size_t i = 0; request->headers && i < request->headers->count; i++)
        client->headers = curl_slist_append(client->headers, request->headers->items[i]);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, client->headers);
    client->limit = request->limit;
    client->busy = true;

    static const JobType lookup = {.work = look_up, .done = looked_up, .free = free, .urgent = true};
    if (!request->socket) {
        job_abandon(TAKE(client->lookup));
        start_transfer(client);
        return;
    }
    if (!client->lookup)
        client->lookup = job_start(request->jobs, &lookup, xstrdup(request->socket), client);
    timer_arm(client->timer, request->patience);
}

bool http_busy(const HttpClient *client)
{
    return client && client->busy;
}

void http_free(HttpClient *client)
{
    if (!client)
        return;
    job_abandon(client->lookup);
    curl_multi_remove_handle(client->multi, client->easy);
    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
    curl_slist_free_all(client->headers);
    sd_event_source_disable_unref(client->timer);
    buffer_clear(&client->body);
    free(client);
}
