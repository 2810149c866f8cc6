#include "agent/page/html.h"

#include <string.h>

static void add_escaped(Buffer *html, const char *text)
{
    while (text && *text) {
        size_t plain = strcspn(text, "&<>\"'");
        buffer_append(html, text, plain);
        text += plain;
        if (*text)
            buffer_printf(html, "&#%d;", *text++);
    }
}

void html_add(Buffer *html, const char *markup, ...)
{
    va_list arguments;
    va_start(arguments, markup);
    for (const char *slot = NULL; (slot = strstr(markup, "%s")); markup = slot + 2) {
        buffer_append(html, markup, (size_t)(slot - markup));
        add_escaped(html, va_arg(arguments, const char *));
    }
    va_end(arguments);
    buffer_puts(html, markup);
}

void html_message(Buffer *html, const char *message)
{
    AUTO_FREE char *copy = xstrdup(message);
    for (char *rest = copy; rest;) {
        html_add(html, "%s", strsep(&rest, "`"));
        if (rest && strchr(rest, '`'))
            html_add(html, "<code>%s</code>", strsep(&rest, "`"));
        else if (rest)
            html_add(html, "`");
    }
}

void html_age(Buffer *html, Usec then, Usec now)
{
    if (then > 0)
        html_add(html, "<time datetime='%s' title='%s'>%s</time>", TIMESTAMP(then), TIMESTAMP(then),
                 DURATION(elapsed(now, then) / SECOND * SECOND));
}

void html_maintenance(Buffer *html, const Maintenance *maintenance)
{
    html_add(html, "<p class='notice held'><b>In maintenance</b>");
    if (maintenance->until)
        html_add(html, " until %s", TIMESTAMP(maintenance->until));
    html_add(html, "%s%s</p>", *maintenance->reason ? ": " : "", maintenance->reason);
}
