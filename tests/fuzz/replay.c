/* Runs every seed and every past finding, or the files named as arguments, without libFuzzer. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>

#include "common/file.h"
#include "tests/fuzz/fuzz.h"

/* The name of its parser, if the product took the input. */
static const char *replay(const char *path)
{
    AUTO_BUFFER Buffer input = {0};
    fprintf(stderr, "%s\n", path);
    REQUIRE(file_read(AT_FDCWD, path, MIB, &input) == 0, path);
    const Parser *parser = parser_for(buffer_text(&input), input.length);
    REQUIRE(parser, "the first line must name a parser");
    return parser_run(parser, input.data, input.length) ? parser->name : NULL;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        replay(argv[i]);
    if (argc > 1)
        return 0;

    CLEANUP(globfree) glob_t paths = {0};
    AUTO_STRINGS Strings reached = {0};
    const char *top = getenv("srcdir"); /* from `make check` */
    AUTO_FREE char *pattern = xasprintf("%s/tests/fuzz/seeds/*/*", top ? top : ".");
    REQUIRE(glob(pattern, 0, NULL, &paths) == 0, pattern);
    for (size_t i = 0; i < paths.gl_pathc; i++)
        strings_add(&reached, replay(paths.gl_pathv[i]));
    /* When a format moves on and its seeds do not, fuzzing never gets past the first refusal. */
    for (size_t i = 0; parser_at(i); i++)
        REQUIRE(strings_contain(&reached, parser_at(i)->name), parser_at(i)->name);
    return 0;
}
