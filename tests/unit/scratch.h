/* For tests that make files: each runs in an empty directory. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>

#include "common/file.h"
#include "tests/unit/verdicts.h"

#define in_scratch(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

static inline int enter_scratch(void **state)
{
    char *path = xstrdup("/tmp/storvigil-test-XXXXXX");
    *state = path;
    return mkdtemp(path) ? chdir(path) : -1;
}

static inline int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                               UNUSED struct FTW *walk)
{
    return remove(path);
}

static inline int leave_scratch(void **state)
{
    AUTO_FREE char *path = *state;
    return chdir("/") < 0 ? -1 : nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static inline void put(const char *directory, const char *name, const char *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", directory, name), *parent = xstrdup(path);
    assert_int_equal(directory_make(dirname(parent), 0755), 0);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_int_equal(dprintf(fd, "%s\n", text), strlen(text) + 1);
}
