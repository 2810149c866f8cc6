/* Aligned columns for people. */
#pragma once

#include "common/buffer.h"
#include "common/text.h"
#include "probes/verdict.h"

#define TABLE_COLUMN_LIMIT 6
#define TABLE_NO_COLUMN TABLE_COLUMN_LIMIT

typedef struct TableRow {
    char *cells[TABLE_COLUMN_LIMIT];
    Level level;
} TableRow;

/* The first row is the heading. */
typedef struct Table {
    size_t columns;
    size_t level_column; /* takes the colour of its row's level */
    LIST(TableRow) rows;
} Table;

/* Copies one cell for each column, cleaned. */
void table_add(Table *table, Level level, const char *const *cells);
#define TABLE_ADD(table, level, ...) table_add(table, level, (const char *const[]){__VA_ARGS__})
/* Writes nothing for a heading alone. */
void table_write(const Table *table, bool colour, Buffer *output);
void table_clear(Table *table);
#define AUTO_TABLE CLEANUP(table_clear)

/* Whether standard output is a terminal that takes escape codes, and whether its user wants colour too. */
bool output_is_terminal(void);
bool colour_is_wanted(void);
