/* libFuzzer's entry points. FUZZ_TARGET in the environment says whose parsers run. */
#include <locale.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

#define TEXT_LIMIT 700 /* past the longest field that the product keeps */

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
    /* Held to the end, so that text_clean() need not load it at every call. */
    static volatile locale_t utf8;
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    REQUIRE(utf8 && getenv("FUZZ_TARGET"), "run it with ./dev fuzz");
    watchdog_start();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    watchdog_note_input();
    const Parser *parser = parser_for((const char *)data, size);
    if (parser && text_equal(parser->target, getenv("FUZZ_TARGET")))
        parser_run(parser, (const char *)data, size);
    return 0;
}

static size_t below(size_t bound, unsigned *seed)
{
    return (size_t)rand_r(seed) % bound;
}

static void mutate_text(char **slot, unsigned *seed)
{
    char text[TEXT_LIMIT + 1] = "";
    size_t length = strlen(strncpy(text, *slot, TEXT_LIMIT));
    for (size_t rounds = 1 + below(3, seed); rounds > 0; rounds--)
        length = LLVMFuzzerMutate((uint8_t *)text, length, TEXT_LIMIT);
    text[length] = '\0';
    text_replace(slot, text);
}

static void mutate_tree(cJSON *parent, unsigned *seed)
{
    static const char *const values[] = {"null", "true",  "false", "0",  "1",  "-1",    "0.5",
                                         "1e19", "1e308", "\"\"",  "[]", "{}", "[[0]]", "\"18446744073709551615\""};
    cJSON *node = cJSON_GetArrayItem(parent, (int)below((size_t)cJSON_GetArraySize(parent), seed));
    size_t choice = below(10, seed);
    if (node->child && below(5, seed) > 0) {
        mutate_tree(node, seed);
    } else if (choice == 0) {
        cJSON_Delete(cJSON_DetachItemViaPointer(parent, node));
    } else if (choice <= 2) {
        cJSON_AddItemToArray(parent, cJSON_Duplicate(node, true));
    } else if (choice == 3 && node->string) {
        mutate_text(&node->string, seed);
    } else if (choice > 4 && cJSON_IsString(node)) {
        mutate_text(&node->valuestring, seed);
    } else {
        cJSON *other = cJSON_Parse(values[below(COUNT_OF(values), seed)]);
        other->string = TAKE(node->string);
        cJSON_ReplaceItemViaPointer(parent, node, other);
    }
}

/* Changed bytes seldom get past cJSON, so this changes a value of a document that starts a line. 0 if none does. */
static size_t mutate_json(char *data, size_t size, size_t limit, unsigned *seed)
{
    const char *start = NULL, *end = NULL;
    size_t seen = 0;
    for (size_t i = 1; i < size; i++)
        if (data[i - 1] == '\n' && (data[i] == '{' || data[i] == '[') && below(++seen, seed) == 0)
            start = data + i;
    AUTO_JSON cJSON *document =
        start ? cJSON_ParseWithLengthOpts(start, (size_t)(data + size - start), &end, false) : NULL;
    if (!document || !document->child)
        return 0;
    mutate_tree(document, seed);
    AUTO_FREE char *text = json_print(document);
    AUTO_BUFFER Buffer whole = {0};
    buffer_append(&whole, data, (size_t)(start - data));
    buffer_puts(&whole, text);
    buffer_append(&whole, end, (size_t)(data + size - end));
    if (whole.length > limit)
        return 0;
    memcpy(data, whole.data, whole.length);
    return whole.length;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed)
{
    const uint8_t *newline = memchr(data, '\n', size);
    size_t kept = newline && (size_t)(newline - data) + 1 < limit ? (size_t)(newline - data) + 1 : 0;
    size_t changed = below(3, &seed) > 0 ? mutate_json((char *)data, size, limit, &seed) : 0;
    return changed ? changed : kept + LLVMFuzzerMutate(data + kept, size - kept, limit - kept);
}
