/* A block device and all that it is stacked on, from sysfs alone: to hold a loop device open would keep it attached. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/buffer.h"

#define SYSFS "/sys"
#define BLOCK_NAME_SIZE 32

typedef struct Loop {
    char name[BLOCK_NAME_SIZE];
    char file[256];
    bool deleted;
    int error;            /* why the file could not be examined, or 0 */
    uint64_t unallocated; /* the holes in the file; 0 if the agent cannot find it */
    uint64_t room;        /* what its filesystem has left */
} Loop;

typedef struct Stack {
    uint64_t size;
    Buffer layers;                   /* "dm-3 on loop0p1 on loop0" */
    char missing[128];               /* why it cannot be used, as in "sdb is offline"; or empty */
    char read_only[BLOCK_NAME_SIZE]; /* the layer that refuses writes, or empty */
    LIST(Loop) loops;
} Stack;

/* `sysfs` is where sysfs is mounted. A device that is gone is no error: it is `missing`. */
int stack_read(const char *sysfs, dev_t device, Stack *stack);
/* For a filesystem that has devices of its own, linked from this directory. */
int stack_read_members(const char *sysfs, const char *directory, Stack *stack);
void stack_clear(Stack *stack);

/* The kernel's name for a device, such as "dm-3". */
int block_name(const char *sysfs, dev_t device, char name[BLOCK_NAME_SIZE]);
