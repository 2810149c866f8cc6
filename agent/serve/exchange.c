#include "agent/serve/exchange.h"

#include <assert.h>
#include <stdio.h>

void request_clear(Request *request)
{
    free(request->parameters.items);
    *request = (Request){0};
}

const char *request_parameter(const Request *request, const char *name)
{
    EACH (parameter, &request->parameters)
        if (text_equal(parameter->name, name))
            return parameter->value;
    return NULL;
}

bool request_flag(const Request *request, const char *name)
{
    const char *value = request_parameter(request, name);
    return value && !text_equal(value, "false") && !text_equal(value, "0");
}

Buffer *reply_start(Reply *reply, unsigned status, const char *content_type)
{
    reply->status = status;
    reply->content_type = content_type;
    return &reply->body;
}

void reply_line(Reply *reply, const char *format, ...)
{
    char line[3 * MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    buffer_printf(&reply->body, "%s\n", text_clean(line));
}

void reply_json(Reply *reply, const cJSON *document)
{
    json_print_line(document, reply_start(reply, 200, "application/json"));
}

void reply_add_header(Reply *reply, const char *name, const char *value)
{
    assert(reply->header_count < COUNT_OF(reply->headers));
    reply->headers[reply->header_count++] = (Pair){name, value};
}
