#include "agent/cli/table.h"

#include <string.h>
#include <unistd.h>

/* A longer cell pushes its own row aside instead of widening every row. */
#define WIDTH_LIMIT 48

void table_add(Table *table, Level level, const char *const *cells)
{
    TableRow *row = LIST_ADD(&table->rows);
    row->level = level;
    for (size_t column = 0; column < table->columns; column++)
        row->cells[column] = text_clean(xstrdup(cells[column]));
}

void table_write(const Table *table, bool colour, Buffer *output)
{
    static const char *const colours[] = {
        [LEVEL_OK] = "32", [LEVEL_WARNING] = "33", [LEVEL_CRITICAL] = "1;31", [LEVEL_UNKNOWN] = "35"};
    if (table->rows.count < 2)
        return;
    size_t widths[TABLE_COLUMN_LIMIT] = {0};
    EACH (row, &table->rows)
        for (size_t column = 0; column < table->columns; column++) {
            size_t width = strlen(row->cells[column]);
            if (width > widths[column] && width <= WIDTH_LIMIT)
                widths[column] = width;
        }
    EACH (row, &table->rows)
        for (size_t column = 0; column < table->columns; column++) {
            const char *cell = row->cells[column];
            bool heading = row == table->rows.items;
            if (colour && (heading || column == table->level_column))
                buffer_printf(output, "\033[%sm%s\033[0m", heading ? "1" : colours[row->level], cell);
            else
                buffer_puts(output, cell);
            if (column + 1 == table->columns)
                buffer_puts(output, "\n");
            else
                buffer_printf(output, "%*s  ", widths[column] > strlen(cell) ? (int)(widths[column] - strlen(cell)) : 0,
                              "");
        }
}

void table_clear(Table *table)
{
    EACH (row, &table->rows)
        for (size_t column = 0; column < table->columns; column++)
            free(row->cells[column]);
    free(table->rows.items);
    *table = (Table){0};
}

bool output_is_terminal(void)
{
    return isatty(STDOUT_FILENO) && !text_equal(getenv("TERM"), "dumb");
}

bool colour_is_wanted(void)
{
    const char *no_colour = getenv("NO_COLOR");
    return output_is_terminal() && !(no_colour && *no_colour);
}
