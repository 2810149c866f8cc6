#include "agent/cli/fetch.h"

#include <errno.h>

static size_t on_data(char *data, UNUSED size_t one, size_t size, void *userdata)
{
    Buffer *body = userdata;
    if (body->length + size > STATUS_SIZE_LIMIT)
        return 0;
    buffer_append(body, data, size);
    return size;
}

void fetch_prepare(Fetch *fetch, const char *url, Usec timeout)
{
    if (!fetch->curl)
        fetch->curl = curl_easy_init();
    if (!fetch->curl)
        abort();
    CURL *curl = fetch->curl;
    fetch->failure[0] = '\0';
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)((timeout < DAY ? timeout : DAY) / MILLISECOND) + 1);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* or a timeout waits for the resolver */
    curl_easy_setopt(curl, CURLOPT_MAXFILESIZE, (long)STATUS_SIZE_LIMIT);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &fetch->body);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, fetch->failure);
}

static int explain_failure(const Fetch *fetch, CURLcode result, Error *error)
{
    long code = 0;
    curl_easy_getinfo(fetch->curl, CURLINFO_OS_ERRNO, &code);
    if (result == CURLE_COULDNT_CONNECT && code > 0)
        return error_set(error, -(int)code, "%s", errno_text((int)code));
    if (result == CURLE_WRITE_ERROR || result == CURLE_FILESIZE_EXCEEDED)
        return error_set(error, -EBADMSG, "the reply is larger than %s", BYTES(STATUS_SIZE_LIMIT));
    return error_set(error, result == CURLE_OPERATION_TIMEDOUT ? -ETIMEDOUT : -EBADMSG, "%s",
                     fetch->failure[0] ? fetch->failure : curl_easy_strerror(result));
}

int fetch_finish(Fetch *fetch, CURLcode result, Snapshot **ret, Error *error)
{
    AUTO_BUFFER Buffer body = fetch->body;
    fetch->body = (Buffer){0};
    if (result != CURLE_OK)
        return explain_failure(fetch, result, error);
    long status = 0;
    curl_easy_getinfo(fetch->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200)
        return error_set(error, status == 304 ? FETCH_UNCHANGED : -EBADMSG, "it answered with HTTP status %ld", status);
    AUTO_JSON cJSON *document = NULL;
    if (json_parse(buffer_text(&body), body.length, &document) < 0 || snapshot_from_json(document, ret) < 0)
        return error_set(error, -EBADMSG, "the reply is not a " API_VERSION " status document");
    return 0;
}

void fetch_clear(Fetch *fetch)
{
    curl_easy_cleanup(fetch->curl);
    buffer_clear(&fetch->body);
    fetch->curl = NULL;
}
