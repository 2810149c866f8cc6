/* What must hold of the product's output. These share no code with what cleans or escapes it. */
#include <stdio.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

void violated(const char *file, int line, const char *condition, const char *shown)
{
    fprintf(stderr, "%s:%d: violated: %s\n%.4000s\n", file, line, condition, shown ? shown : "");
    abort();
}

static void require_characters(const char *text, bool newlines)
{
    static const uint32_t least[] = {' ', 0xa0, 0x800, 0x10000};
    for (const unsigned char *at = (const unsigned char *)text; at && *at;) {
        unsigned lead = *at++, more = (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
        uint32_t code = more ? lead & (0x3fU >> more) : lead;
        REQUIRE(lead < 0x7f || (more && lead < 0xf8), text);
        for (unsigned i = 0; i < more; i++) {
            REQUIRE((*at & 0xc0) == 0x80, text);
            code = code << 6 | (*at++ & 0x3f);
        }
        REQUIRE(code >= least[more] || (newlines && lead == '\n'), text);
        REQUIRE(code <= 0x10ffff && (code < 0xd800 || code > 0xdfff), text);
    }
}

void require_clean(const char *text)
{
    require_characters(text, false);
}

void require_clean_lines(const char *text)
{
    require_characters(text, true);
}

void require_same(const char *first, const char *second)
{
    AUTO_FREE char *both = text_equal(first, second) ? NULL : xasprintf("%s\n%s", first, second);
    REQUIRE(text_equal(first, second), both);
}

void require_stable(const char *first, const char *second)
{
    for (const char *at = first; (at = strstr(at, "\":"));) {
        at += 2;
        if (strspn(at, DIGITS) >= strlen("9007199254740992"))
            return;
    }
    require_same(first, second);
}

void require_verdict(Verdict verdict)
{
    REQUIRE(verdict.level <= LEVEL_UNKNOWN && verdict.reason < REASON_COUNT && verdict.message[0], verdict.message);
    require_clean(verdict.message);
}

void require_membership(const Membership *membership)
{
    EACH (problem, &membership->problems)
        require_clean(*problem);
    EACH (member, membership) {
        require_clean(member->name);
        EACH (url, &member->urls) {
            REQUIRE(**url && !strchr(*url, ','), *url);
            require_clean(*url);
        }
    }
}

size_t require_survey(Survey *survey)
{
    size_t count = survey->found.count;
    require_clean(survey->problem.text);
    EACH (sighting, &survey->found) {
        Kind kind = KIND_COUNT;
        const char *data = sighting->place.at[PLACE_DATA_DIR];
        require_clean(sighting->name);
        REQUIRE(kind_of_name(sighting->name, &kind) == 0 && kind == sighting->kind, sighting->name);
        REQUIRE(data ? *data == '/' : sighting->origin != ORIGIN_DIRECTORY, sighting->name);
    }
    sightings_clear(&survey->found);
    socket_table_clear(&survey->listeners);
    mounts_clear(&survey->host_mounts);
    return count;
}

cJSON *require_json(const char *text)
{
    cJSON *document = NULL;
    require_clean_lines(text);
    REQUIRE(json_parse(text, strlen(text), &document) == 0, text);
    return document;
}

char *require_printable(cJSON *document)
{
    char *text = json_print(document);
    cJSON_Delete(document);
    cJSON_Delete(require_json(text));
    return text;
}

static void require_unique(Strings *strings, const char *shown)
{
    size_t count = strings->count;
    strings_sort_unique(strings);
    REQUIRE(strings->count == count, shown);
}

static char *take_name(const char **at)
{
    size_t length = strspn(*at, LETTERS DIGITS "_");
    REQUIRE(length > 0 && !strchr(DIGITS, **at), *at);
    *at += length;
    return xstrndup(*at - length, length);
}

/* Up to `end`, which may also be escaped unless it is the end of the line. */
static const char *skip_escaped(const char *at, char end)
{
    for (; *at != end; at++) {
        REQUIRE(*at, "a label's value does not end");
        if (*at == '\\') {
            at++;
            REQUIRE(*at == '\\' || *at == 'n' || (end && *at == end), at - 1);
        }
    }
    return at;
}

/* Gives the series as Prometheus knows it, for which labels have no order and an empty one is none. */
static char *require_sample(const char *line, const char *family)
{
    const char *at = line;
    AUTO_FREE char *name = take_name(&at);
    REQUIRE(text_equal(name, family), line);
    AUTO_STRINGS Strings labels = {0}, pairs = {0};
    while (*at == (labels.count == 0 ? '{' : ',')) {
        const char *start = ++at;
        *LIST_ADD(&labels) = take_name(&at);
        REQUIRE(text_after(at, "=\"") && !text_after(start, "__"), line);
        const char *value = at + 2;
        at = skip_escaped(value, '"') + 1;
        if (*value != '"')
            *LIST_ADD(&pairs) = xstrndup(start, (size_t)(at - start));
    }
    at = text_after(at, labels.count > 0 ? "} " : " ");
    REQUIRE(at && *at && !at[strspn(at, DIGITS ".eE+-")], line);
    char *end = NULL;
    strtod(at, &end);
    REQUIRE(!*end, line);

    require_unique(&labels, line);
    strings_sort_unique(&pairs);
    Buffer series = {0};
    buffer_puts(&series, name);
    EACH (pair, &pairs)
        buffer_join(&series, ",", *pair);
    return series.data;
}

void require_metrics(const char *page)
{
    require_clean_lines(page);
    REQUIRE(text_ends_with(page, "\n"), page);
    AUTO_FREE char *copy = xstrndup(page, strlen(page) - 1);
    AUTO_STRINGS Strings families = {0}, series = {0};
    const char *family = NULL;
    for (char *rest = copy; rest;) {
        const char *line = strsep(&rest, "\n"), *help = text_after(line, "# HELP ");
        if (!help) {
            *LIST_ADD(&series) = require_sample(line, family);
            continue;
        }
        family = *LIST_ADD(&families) = take_name(&help);
        REQUIRE(*help == ' ', line);
        skip_escaped(help, '\0');
        const char *type = text_after(text_after(strsep(&rest, "\n"), "# TYPE "), family);
        REQUIRE(text_equal(type, " gauge") || text_equal(type, " counter"), line);
    }
    require_unique(&families, page);
    require_unique(&series, page);
}

static const char *skip_attributes(const char *at)
{
    while (*at == ' ') {
        at += 1 + strspn(at + 1, LETTERS "-");
        if (text_after(at, "='")) {
            at += 2 + strcspn(at + 2, "'<>");
            REQUIRE(*at == '\'', at);
            at++;
        }
    }
    return at;
}

void require_html(const char *page)
{
    require_clean_lines(page);
    const char *at = text_after(page, "<!doctype html>");
    REQUIRE(at, page);
    AUTO_STRINGS Strings open = {0};
    while ((at = strpbrk(at, "<>\""))) {
        const char *tag = at;
        REQUIRE(*tag == '<', tag);
        bool closing = tag[1] == '/';
        at += 1 + closing;
        AUTO_FREE char *name = take_name(&at);
        at = skip_attributes(at);
        bool empty = *at == '/' || text_equal(name, "meta") || text_equal(name, "link");
        at = text_after(at + (*at == '/'), ">");
        REQUIRE(at, tag);
        if (closing) {
            REQUIRE(open.count > 0 && text_equal(name, open.items[open.count - 1]), tag);
            free(open.items[--open.count]);
        } else if (!empty) {
            strings_add(&open, name);
        }
        if (!closing && (text_equal(name, "style") || text_equal(name, "script")))
            at = strstr(at, "</s");
        REQUIRE(at, tag);
    }
    REQUIRE(open.count == 0, page);
}
