#include "agent/config/reader.h"

#include <errno.h>
#include <string.h>
#include <yaml.h>

#define DEPTH_LIMIT 16
#define TOKEN_LIMIT 200000
#define ANCHOR_LIMIT 1024
#define WORD_LIMIT 4095
#define LIST_LIMIT 4096
#define ENTRY_LIMIT 1024

/* What an error names where it has no key. */
#define SYNTAX "syntax"

typedef struct Reader {
    const char *file;
    yaml_document_t *document;
    Blocks *blocks;
    Error *error;
} Reader;

typedef struct Pair {
    const char *name;
    Spot spot;
    const yaml_node_t *value;
} Pair;

/* No mapping can have more keys than the table has. */
typedef struct Pairs {
    Pair items[KEY_COUNT];
    size_t count;
} Pairs;

static Spot spot_at(const Reader *reader, yaml_mark_t mark)
{
    return (Spot){reader->file, mark.line + 1};
}

static const yaml_node_t *node_at(const Reader *reader, int index)
{
    return yaml_document_get_node(reader->document, index);
}

static const char *scalar_text(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static bool is_null(const yaml_node_t *node)
{
    const char *text = scalar_text(node);
    return text && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (!*text || text_equal(text, "~") || strcasecmp(text, "null") == 0);
}

static Section section_called(const char *name)
{
    for (Section section = SECTION_CEPH; section < SECTION_COUNT; section++)
        if (text_equal(name, section_name(section)))
            return section;
    return SECTION_TOP;
}

static const Pair *pairs_find(const Pairs *pairs, const char *name)
{
    for (size_t i = 0; i < pairs->count; i++)
        if (text_equal(pairs->items[i].name, name))
            return &pairs->items[i];
    return NULL;
}

/* Adds a mapping's keys, then those that it takes from another with "<<" and does not have itself. */
static int list_pairs(const Reader *reader, Section section, const yaml_node_t *node, unsigned depth, Pairs *pairs)
{
    Error *error = reader->error;
    Spot start = spot_at(reader, node->start_mark);
    const char *whole = section == SECTION_TOP ? SYNTAX : NULL;
    if (node->type != YAML_MAPPING_NODE)
        return spot_fail(error, start, section, whole, "expected \"key: value\" lines, with a blank after the colon");
    if (depth > DEPTH_LIMIT)
        return spot_fail(error, start, section, "<<", "merges more than %d deep", DEPTH_LIMIT);

    Pairs own = {0};
    for (const yaml_node_pair_t *at = node->data.mapping.pairs.start; at < node->data.mapping.pairs.top; at++) {
        const yaml_node_t *key = node_at(reader, at->key);
        Pair pair = {scalar_text(key), spot_at(reader, key->start_mark), node_at(reader, at->value)};
        if (!pair.name || strlen(pair.name) != key->data.scalar.length)
            return spot_fail(error, pair.spot, section, whole, "a key must be a plain word");
        bool merge = text_equal(pair.name, "<<");
        if (!merge && !key_find(section, pair.name) && (section != SECTION_TOP || !section_called(pair.name))) {
            key_explain_unknown(section, pair.name, error);
            return spot_fail(error, pair.spot, section, pair.name, "%s", error->text);
        }
        const Pair *first = pairs_find(&own, pair.name);
        if (first)
            return spot_fail(error, pair.spot, section, pair.name, "repeated; it is already set on line %zu",
                             first->spot.line);
        own.items[own.count++] = pair;
        if (!merge && !pairs_find(pairs, pair.name))
            pairs->items[pairs->count++] = pair;
    }
    const Pair *merged = pairs_find(&own, "<<");
    return merged ? list_pairs(reader, section, merged->value, depth + 1, pairs) : 0;
}

static int add_word(const Reader *reader, const Key *key, Spot spot, const yaml_node_t *node, Strings *words)
{
    Error *error = reader->error;
    const char *text = scalar_text(node);
    if (!text)
        return spot_fail(error, spot, key->section, key->name, "expected %s, not %s",
                         shape_is_list(key->shape) ? "a list of single values" : "a single value",
                         node->type == YAML_MAPPING_NODE ? "keys" : "a list");
    if (node->data.scalar.length > WORD_LIMIT)
        return spot_fail(error, spot, key->section, key->name, "the value is longer than %d bytes", WORD_LIMIT);
    AUTO_FREE char *copy = xstrdup(text), *cleaned = NULL, *canonical = NULL;
    const char *word = text_trim(copy);
    if (is_null(node) || !*word)
        return spot_fail(error, spot, key->section, key->name, "has no value: give one, or remove it");
    cleaned = text_clean(xstrdup(word));
    if (strlen(text) != node->data.scalar.length || !text_equal(word, cleaned))
        return spot_fail(error, spot, key->section, key->name, "the value holds a line break or a control character");
    if (key->parse(word, &canonical, error) < 0)
        return spot_fail(error, spot, key->section, key->name, "%s", error->text);
    strings_add(words, canonical);
    return 0;
}

static int add_list(const Reader *reader, const Key *key, const Pair *pair, Strings *words)
{
    const yaml_node_item_t *at = pair->value->data.sequence.items.start, *end = pair->value->data.sequence.items.top;
    if (end - at > LIST_LIMIT)
        return spot_fail(reader->error, pair->spot, key->section, key->name, "has more than %d items", LIST_LIMIT);
    int r = 0;
    for (; r == 0 && at < end; at++) {
        const yaml_node_t *item = node_at(reader, *at);
        r = add_word(reader, key, spot_at(reader, item->start_mark), item, words);
    }
    return r;
}

static int finish_command(const Pair *pair, Strings *words, Error *error)
{
    if (scalar_text(pair->value) && words->count == 1) {
        AUTO_FREE char *line = xstrdup(words->items[0]);
        if (strpbrk(line, "\"'\\$|;,"))
            return error_set(error, -EINVAL, "no shell reads this: write a list, as in [cephadm, shell, --, ceph]");
        strings_clear(words);
        for (char *rest = line, *word = NULL; (word = strsep(&rest, " "));)
            if (*word)
                strings_add(words, word);
    }
    if (words->count == 0 || (words->items[0][0] != '/' && strchr(words->items[0], '/')))
        return error_set(error, -EINVAL, "must start with a program's name or its absolute path");
    return 0;
}

static int read_value(const Reader *reader, const Key *key, const Pair *pair, Value *value)
{
    bool list = shape_is_list(key->shape);
    if (list && is_null(pair->value)) /* all its items are commented out */
        return 0;
    strings_clear(&value->words);
    value->spot = pair->spot;
    int r = list && pair->value->type == YAML_SEQUENCE_NODE
                ? add_list(reader, key, pair, &value->words)
                : add_word(reader, key, pair->spot, pair->value, &value->words);
    if (r == 0 && key->shape == SHAPE_COMMAND && finish_command(pair, &value->words, reader->error) < 0)
        return spot_fail(reader->error, pair->spot, key->section, key->name, "%s", reader->error->text);
    return r;
}

/* Finds the entry that an earlier file began, or begins one. */
static int find_entry(const Reader *reader, Section section, const Pair *name, size_t *ret)
{
    const Key *key = key_find(section, "name");
    AUTO_STRINGS Strings words = {0};
    int r = add_word(reader, key, name->spot, name->value, &words);
    if (r < 0 || words.count == 0)
        return r;
    for (*ret = 0; *ret < reader->blocks->count; ++*ret) {
        const Block *block = &reader->blocks->items[*ret];
        if (block->section != section || !text_equal(block_word(block, "name"), words.items[0]))
            continue;
        Spot first = block_value(block, key)->spot;
        if (first.file != reader->file)
            return 0;
        return spot_fail(reader->error, name->spot, section, "name", "repeated; line %zu already has an entry \"%s\"",
                         first.line, words.items[0]);
    }
    if (reader->blocks->count > ENTRY_LIMIT)
        return spot_fail(reader->error, name->spot, section, NULL, "there are more than %d entries", ENTRY_LIMIT);
    blocks_add(reader->blocks, section);
    return 0;
}

static int read_section(const Reader *reader, Section section, const Pair *pair);

static int read_mapping(const Reader *reader, Section section, const yaml_node_t *node)
{
    Pairs pairs = {0};
    size_t block = 0;
    int r = list_pairs(reader, section, node, 0, &pairs);
    if (r == 0 && section_has_entries(section)) {
        const Pair *name = pairs_find(&pairs, "name");
        r = name
                ? find_entry(reader, section, name, &block)
                : spot_fail(reader->error, spot_at(reader, node->start_mark), section, "name", "every entry needs one");
    }
    for (const Pair *pair = pairs.items; r == 0 && pair < pairs.items + pairs.count; pair++) {
        const Key *key = key_find(section, pair->name);
        r = key ? read_value(reader, key, pair, &reader->blocks->items[block].values[key - keys])
                : read_section(reader, section_called(pair->name), pair);
    }
    return r;
}

static int read_section(const Reader *reader, Section section, const Pair *pair)
{
    const yaml_node_t *node = pair->value;
    if (is_null(node))
        return 0;
    if (!section_has_entries(section))
        return read_mapping(reader, section, node);
    if (node->type != YAML_SEQUENCE_NODE)
        return spot_fail(reader->error, pair->spot, section, NULL, "expected a list of entries, each \"- name: ...\"");
    int r = 0;
    for (const yaml_node_item_t *at = node->data.sequence.items.start; r == 0 && at < node->data.sequence.items.top;
         at++)
        r = read_mapping(reader, section, node_at(reader, *at));
    return r;
}

static void parser_start(yaml_parser_t *parser, const Buffer *text)
{
    if (!yaml_parser_initialize(parser))
        abort();
    yaml_parser_set_input_string(parser, (const unsigned char *)buffer_text(text), text->length);
}

/* The usual cause of a syntax error on a line like this one. */
static const char *syntax_hint(const yaml_parser_t *parser, const Buffer *text, size_t number)
{
    AUTO_FREE char *copy = xstrdup(buffer_text(text));
    const char *line = NULL;
    for (char *rest = copy; number > 0; number--)
        line = strsep(&rest, "\n");
    if (!line)
        return "";
    if (strstr(line, "\u00a0"))
        return "; the line has a no-break space: type a plain one";
    if (strchr(line, '\t'))
        return "; indent with spaces, not tabs";
    if (text_after(parser->problem, "mapping values"))
        return "; check its indent, and that each key up to here has a plain blank after its colon";
    return strpbrk(line, "*[") ? "; quote a value that starts with * or [" : "";
}

static int syntax_error(const Reader *reader, const yaml_parser_t *parser, const Buffer *text)
{
    /* The scanner notices a missing colon or quote only on a later line than the one at fault. */
    bool noticed_late = parser->error == YAML_SCANNER_ERROR && parser->context && !strstr(parser->problem, "tab");
    Spot spot = spot_at(reader, noticed_late ? parser->context_mark : parser->problem_mark);
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < parser->problem_offset && i < text->length; i++)
            spot.line += text->data[i] == '\n';
        return spot_fail(reader->error, spot, SECTION_TOP, SYNTAX, "%s; save the file as UTF-8 text", parser->problem);
    }
    Spot start = spot_at(reader, parser->context_mark);
    AUTO_FREE char *context =
        parser->context && start.line != spot.line ? xasprintf(" %s from line %zu", parser->context, start.line) : NULL;
    return spot_fail(reader->error, spot, SECTION_TOP, SYNTAX, "%s%s%s", parser->problem, context ? context : "",
                     syntax_hint(parser, text, spot.line));
}

/* libyaml takes quadratic time over nesting, anchors and directives, so they are counted before it builds anything.
 * Aliases are never expanded: the table bounds what is read through them. */
static int check_limits(const Reader *reader, const Buffer *text)
{
    CLEANUP(yaml_parser_delete) yaml_parser_t parser;
    parser_start(&parser, text);
    for (int depth = 0, anchors = 0, tokens = 0;;) {
        CLEANUP(yaml_token_delete) yaml_token_t token = {0};
        if (!yaml_parser_scan(&parser, &token) || token.type == YAML_STREAM_END_TOKEN)
            return 0;
        yaml_token_type_t type = token.type;
        depth += type == YAML_BLOCK_SEQUENCE_START_TOKEN || type == YAML_BLOCK_MAPPING_START_TOKEN ||
                 type == YAML_FLOW_SEQUENCE_START_TOKEN || type == YAML_FLOW_MAPPING_START_TOKEN;
        depth -= depth > 0 && (type == YAML_BLOCK_END_TOKEN || type == YAML_FLOW_SEQUENCE_END_TOKEN ||
                               type == YAML_FLOW_MAPPING_END_TOKEN);
        anchors += type == YAML_ANCHOR_TOKEN || type == YAML_TAG_DIRECTIVE_TOKEN;
        Spot spot = spot_at(reader, token.start_mark);
        if (depth > DEPTH_LIMIT)
            return spot_fail(reader->error, spot, SECTION_TOP, SYNTAX, "nested more than %d deep", DEPTH_LIMIT);
        if (anchors > ANCHOR_LIMIT)
            return spot_fail(reader->error, spot, SECTION_TOP, SYNTAX, "more than %d anchors", ANCHOR_LIMIT);
        if (++tokens > TOKEN_LIMIT)
            return spot_fail(reader->error, spot, SECTION_TOP, SYNTAX, "more than %d tokens", TOKEN_LIMIT);
        /* Such as Ansible's !vault: what follows is not the value that was meant. */
        if (type == YAML_TAG_TOKEN && !text_equal((const char *)token.data.tag.handle, "!!"))
            return spot_fail(reader->error, spot, SECTION_TOP, SYNTAX,
                             "tags mean nothing here: write the value itself");
    }
}

int config_read_text(const char *file, const Buffer *text, Blocks *blocks, Error *error)
{
    Reader reader = {.file = file, .blocks = blocks, .error = error};
    int r = check_limits(&reader, text);
    CLEANUP(yaml_parser_delete) yaml_parser_t parser;
    parser_start(&parser, text);
    for (bool seen = false; r == 0;) {
        CLEANUP(yaml_document_delete) yaml_document_t document = {0};
        if (!yaml_parser_load(&parser, &document))
            return syntax_error(&reader, &parser, text);
        const yaml_node_t *root = yaml_document_get_root_node(&document);
        if (!root)
            break;
        if (is_null(root))
            continue;
        if (seen)
            return spot_fail(error, spot_at(&reader, document.start_mark), SECTION_TOP, SYNTAX,
                             "a second document: remove the \"---\", or move the rest to conf.d");
        seen = true;
        r = read_mapping(&(Reader){file, &document, blocks, error}, SECTION_TOP, root);
    }
    return r;
}
