/* The table of options, and the values that files give them. */
#pragma once

#include <stddef.h>

#include "common/text.h"

typedef enum Section {
    SECTION_TOP,
    SECTION_CEPH,
    SECTION_TLS,
    SECTION_ETCD, /* this and the next are lists of named entries */
    SECTION_DIRECTORIES,
    SECTION_COUNT
} Section;

const char *section_name(Section section); /* "" for the top */
static inline bool section_has_entries(Section section)
{
    return section >= SECTION_ETCD;
}

/* The C type of a key's field. */
typedef enum Shape {
    SHAPE_TEXT,     /* char * */
    SHAPE_FLAG,     /* bool */
    SHAPE_NUMBER,   /* unsigned */
    SHAPE_DURATION, /* Usec */
    SHAPE_LIST,     /* Strings */
    SHAPE_COMMAND,  /* the same, never empty; a lone string is split at blanks */
} Shape;

static inline bool shape_is_list(Shape shape)
{
    return shape >= SHAPE_LIST;
}

/* The struct that holds it. */
typedef enum Home {
    HOME_CONFIG,
    HOME_SETTINGS,
    HOME_ENTRY,
} Home;

/* Checks one word and gives its canonical form, which the caller frees. */
typedef int WordParser(const char *word, char **ret, Error *error);

typedef struct Key {
    const char *name;
    WordParser *parse;
    const char *fallback; /* the default, in canonical form; NULL if there is none */
    const char *needs;    /* a key of the same section that must be set with this one */
    size_t offset;
    Home home;
    Section section;
    Shape shape;
} Key;

#define KEY_COUNT 41
extern const Key keys[KEY_COUNT];

const Key *key_find(Section section, const char *name);
/* Why `name` is no key of this section, with the likeliest one meant. Returns -EINVAL. */
int key_explain_unknown(Section section, const char *name, Error *error);

typedef struct Spot {
    const char *file; /* NULL where no file speaks */
    size_t line;
} Spot;

/* Makes the error "FILE:LINE: SECTION.KEY: why" and returns -EINVAL. `key` may be NULL. */
int spot_fail(Error *error, Spot spot, Section section, const char *key, const char *format, ...) PRINTF(5, 6);

typedef struct Value {
    Strings words; /* canonical; at most one unless the key takes a list */
    Spot spot;
} Value;

/* The values of one entry, or of all that is outside the entries. */
typedef struct Block {
    Section section; /* SECTION_TOP also holds `ceph` and `tls` */
    Value values[KEY_COUNT];
} Block;

/* The first is the top. */
typedef LIST(Block) Blocks;

/* Adds one that holds the defaults. The address holds until the next is added. */
Block *blocks_add(Blocks *blocks, Section section);
void blocks_clear(Blocks *blocks);
bool block_holds(const Block *block, const Key *key);

static inline const Value *block_value(const Block *block, const Key *key)
{
    return &block->values[key - keys];
}

/* The first word of a key of the block's own section, or NULL. */
const char *block_word(const Block *block, const char *key);
