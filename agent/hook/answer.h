/* The agent's HTTP reply, as far as the hook cares. */
#pragma once

#include <stddef.h>

typedef struct Answer {
    int status;
    char line[1024]; /* the body's first, cleaned */
} Answer;

/* `text[length]` must be NUL. -EAGAIN if the reply is not whole yet; -EBADMSG if it is not HTTP. */
int answer_parse(const char *text, size_t length, Answer *ret);
