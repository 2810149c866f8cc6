#include "probes/ceph/counters.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <zlib.h>

#define PRIORITY_USEFUL 5
#define TYPE_AVERAGE 4
#define TYPE_COUNTER 8
#define TYPE_HISTOGRAM 16

#define UP_METRIC "ceph_daemon_socket_up"
#define INCOMPLETE_METRIC "storvigil_ceph_counters_incomplete"
#define SYNC_GROUP "data-sync-from-"
/* Every sample repeats its name and labels, so a reply within its own limit could still make a page without end. */
#define KEY_SIZE 256
#define FAMILY_LIMIT 16384
#define TEXT_LIMIT (16 * MIB)
#define LABEL_LIMIT 32

/* A help text escapes the same characters as a label's value, but for the quote. */
static void put_escaped(Buffer *out, const char *text, bool quotes)
{
    for (const char *at = text; *at;) {
        size_t length = strcspn(at, quotes ? "\\\n\"" : "\\\n");
        AUTO_FREE char *run = text_clean(xstrndup(at, length));
        buffer_puts(out, run);
        at += length;
        if (*at) {
            buffer_printf(out, "\\%c", *at == '\n' ? 'n' : *at);
            at++;
        }
    }
}

static void put_label(Buffer *out, const char *name, const char *value)
{
    buffer_printf(out, "%s=\"", name);
    put_escaped(out, value, true);
    buffer_puts(out, "\"");
}

static void put_name(Buffer *out, const char *text)
{
    for (const char *at = text; *at; at++) {
        at += at[0] == ':' && at[1] == ':';
        if (*at == '+')
            buffer_puts(out, "_plus");
        else if (*at == '-' && !at[1])
            buffer_puts(out, "_minus");
        else
            buffer_append(out, isalnum((unsigned char)*at) && isascii(*at) ? at : "_", 1);
    }
}

static bool make_key(char key[KEY_SIZE], const char *group, const char *counter)
{
    size_t group_length = strlen(group), counter_size = strlen(counter) + 1;
    if (group_length + 1 + counter_size > KEY_SIZE)
        return false;
    memcpy(mempcpy(mempcpy(key, group, group_length), "\n", 1), counter, counter_size);
    return true;
}

/* `counter` replies have an array of labelled instances for each group, where `perf` replies have just the counters. */
static const cJSON *first_instance(const cJSON *group)
{
    return cJSON_IsArray(group) ? group->child : group;
}

static const cJSON *next_instance(const cJSON *group, const cJSON *instance)
{
    return cJSON_IsArray(group) ? instance->next : NULL;
}

static const cJSON *first_member(const cJSON *object)
{
    return object && cJSON_IsObject(object) ? object->child : NULL;
}

static const cJSON *first_counter(const cJSON *group, const cJSON *instance)
{
    return first_member(cJSON_IsArray(group) ? json_get(instance, "counters") : instance);
}

static uint64_t shape_of(const cJSON *dump)
{
    uLong sum = 0;
    const cJSON *group = NULL;
    cJSON_ArrayForEach (group, dump) {
        const cJSON *instance = first_instance(group);
        Bytef width = 0;
        for (const cJSON *counter = first_counter(group, instance); counter; counter = counter->next)
            width++;
        sum = crc32(crc32(sum, &width, 1), (const Bytef *)group->string, (uInt)strlen(group->string));
    }
    return (uint64_t)sum + 1;
}

bool counters_need_schema(const Counters *counters, const cJSON *dump)
{
    return counters->shape != shape_of(dump);
}

static void add_family(Counters *counters, const char *key, const char *stem, const cJSON *definition, const char *part)
{
    bool count = text_equal(part, "avgcount");
    const char *declared = json_get_text(definition, "metric_type"), *help = json_get_text(definition, "description");
    bool counter =
        count || (declared ? text_equal(declared, "counter") : json_get_u64(definition, "type") & TYPE_COUNTER);
    AUTO_FREE char *name = xasprintf("%s%s", stem, !part ? "" : count ? "_count" : "_sum");
    if (text_equal(name, UP_METRIC))
        return;
    if (counters->families.count >= FAMILY_LIMIT) {
        counters->schema_cut = true;
        return;
    }
    Buffer heading = {0};
    buffer_printf(&heading, "# HELP %s ", name);
    put_escaped(&heading, help && *help ? help : stem, false);
    buffer_printf(&heading, "%s\n# TYPE %s %s\n",
                  !part   ? ""
                  : count ? " Count"
                          : " Total",
                  name, counter ? "counter" : "gauge");
    *LIST_ADD(&counters->families) = (CounterFamily){TAKE(name), xstrdup(heading.data), xstrdup(key), part};
    buffer_clear(&heading);
}

static void define(Counters *counters, const char *group, const cJSON *definition)
{
    char key[KEY_SIZE];
    uint64_t type = json_get_u64(definition, "type");
    if (json_get_u64(definition, "priority") < PRIORITY_USEFUL || type & TYPE_HISTOGRAM)
        return;
    if (!make_key(key, group, definition->string)) {
        counters->schema_cut = true;
        return;
    }
    AUTO_FREE char *plain =
        xasprintf("ceph_%s_%s", text_after(group, SYNC_GROUP) ? SYNC_GROUP "zone" : group, definition->string);
    AUTO_BUFFER Buffer stem = {0};
    put_name(&stem, plain);
    if (type & TYPE_AVERAGE)
        add_family(counters, key, buffer_text(&stem), definition, "avgcount");
    add_family(counters, key, buffer_text(&stem), definition, type & TYPE_AVERAGE ? "sum" : NULL);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const CounterFamily *)a)->key, ((const CounterFamily *)b)->key);
}

void counters_set_schema(Counters *counters, const cJSON *schema, const cJSON *dump)
{
    counters_clear(counters);
    counters->shape = shape_of(dump);
    const cJSON *group = NULL;
    cJSON_ArrayForEach (group, schema) {
        /* The instances of a group differ in their labels alone. */
        const cJSON *instance = first_instance(group);
        for (const cJSON *counter = first_counter(group, instance); counter; counter = counter->next)
            define(counters, group->string, counter);
    }
    if (counters->families.count > 0)
        qsort(counters->families.items, counters->families.count, sizeof(CounterFamily), compare_keys);
}

/* The first family with this key, or where it would be. */
static size_t find_family(const Counters *counters, const char *key)
{
    size_t low = 0, high = counters->families.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(counters->families.items[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_label(Strings *pairs, const char *name, const char *value)
{
    if (!*value)
        return;
    Buffer pair = {0};
    put_label(&pair, name, value);
    *LIST_ADD(pairs) = pair.data;
}

/* Sorted and without empty ones, so that what is one series to Prometheus is one text here. False if some had no room.
 */
static bool put_own_labels(Buffer *out, const cJSON *group, const cJSON *instance)
{
    bool whole = true;
    AUTO_STRINGS Strings taken = {0}, pairs = {0};
    strings_add(&taken, "ceph_daemon");
    strings_add(&taken, "instance_id");
    const char *zone = text_after(group->string, SYNC_GROUP);
    if (zone) {
        strings_add(&taken, "source_zone");
        add_label(&pairs, "source_zone", zone);
    }
    const cJSON *labels = cJSON_IsArray(group) ? json_get(instance, "labels") : NULL;
    for (const cJSON *label = first_member(labels); label && whole; label = label->next) {
        AUTO_BUFFER Buffer name = {0};
        put_name(&name, label->string);
        const char *text = buffer_text(&name);
        if (!cJSON_IsString(label) || !*text || isdigit((unsigned char)*text) || text_after(text, "__") ||
            strings_contain(&taken, text))
            continue;
        strings_add(&taken, text);
        whole = taken.count <= LABEL_LIMIT;
        if (whole)
            add_label(&pairs, text, label->valuestring);
    }
    strings_sort_unique(&pairs);
    EACH (pair, &pairs)
        buffer_printf(out, ",%s", *pair);
    return whole;
}

/* As Prometheus reads it: strtod() alone would also take hexadecimal. */
static bool is_decimal(const char *text)
{
    if (!text || !*text || text[strspn(text, "0123456789.eE+-")])
        return false;
    char *end = NULL;
    double value = strtod(text, &end);
    return !*end && isfinite(value);
}

static void add_samples(Counters *counters, const char *group, const cJSON *counter, const Buffer *labels)
{
    char key[KEY_SIZE];
    if (!make_key(key, group, counter->string))
        return;
    Buffer *text = &counters->text;
    size_t first = find_family(counters, key);
    /* An average has two families; more are a schema that repeats itself. */
    for (size_t i = first; i < first + 2 && i < counters->families.count; i++) {
        const CounterFamily *family = &counters->families.items[i];
        if (!text_equal(family->key, key))
            break;
        const char *value = cJSON_GetStringValue(family->part ? json_get(counter, family->part) : counter);
        if (!is_decimal(value))
            continue;
        size_t start = text->length, size = strlen(family->name) + labels->length + strlen("} \n") + strlen(value);
        if (counters->page_size + size > TEXT_LIMIT) {
            counters->incomplete = true;
            return;
        }
        buffer_append(text, labels->data, labels->length);
        buffer_puts(text, "} ");
        buffer_puts(text, value);
        buffer_puts(text, "\n");
        counters->page_size += size;
        *LIST_ADD(&counters->samples) =
            (CounterSample){family, (uint32_t)start, (uint32_t)labels->length, (uint32_t)(text->length - start)};
    }
}

static int compare_series(const void *left, const void *right, void *text)
{
    const CounterSample *a = left, *b = right;
    int order = strcmp(a->family->name, b->family->name);
    if (order == 0)
        order = (a->labels_length > b->labels_length) - (a->labels_length < b->labels_length);
    return order ? order : memcmp((char *)text + a->start, (char *)text + b->start, a->labels_length);
}

static void drop_values(Counters *counters)
{
    free(counters->samples.items);
    counters->samples.items = NULL;
    counters->samples.count = counters->page_size = 0;
    buffer_clear(&counters->text);
}

void counters_set_values(Counters *counters, const cJSON *dump)
{
    drop_values(counters);
    counters->incomplete = !dump || counters->schema_cut;
    const cJSON *group = NULL;
    cJSON_ArrayForEach (group, dump)
        for (const cJSON *instance = first_instance(group); instance; instance = next_instance(group, instance)) {
            AUTO_BUFFER Buffer labels = {0};
            counters->incomplete |= !put_own_labels(&labels, group, instance);
            for (const cJSON *counter = first_counter(group, instance); counter; counter = counter->next)
                add_samples(counters, group->string, counter, &labels);
        }
    if (counters->samples.count == 0)
        return;

    /* Two counters can end up with one name, and a series may appear only once. */
    CounterSample *samples = counters->samples.items;
    qsort_r(samples, counters->samples.count, sizeof(*samples), compare_series, counters->text.data);
    size_t kept = 1;
    for (size_t i = 1; i < counters->samples.count; i++)
        if (compare_series(&samples[kept - 1], &samples[i], counters->text.data) != 0)
            samples[kept++] = samples[i];
    counters->samples.count = kept;
}

void counters_clear(Counters *counters)
{
    drop_values(counters);
    EACH (family, &counters->families) {
        free(family->name);
        free(family->heading);
        free(family->key);
    }
    free(counters->families.items);
    *counters = (Counters){0};
}

/* cephadm names a gateway rgw.SERVICE.HOST.RANDOM, and the mgr's ceph_rgw_metadata knows it by the fourth part. */
static char *short_instance_id(const char *target)
{
    const char *id = text_after(target, "rgw."), *at = id;
    for (int dots = 0; at && dots < 2; dots++)
        at = strchr(at, '.') ? strchr(at, '.') + 1 : NULL;
    return at ? xstrndup(at, strcspn(at, ".")) : xstrdup(id);
}

static void put_daemon_label(Buffer *out, const CounterSource *source, const CounterSource *sources, size_t count)
{
    AUTO_FREE char *id = short_instance_id(source->target);
    if (!id) {
        put_label(out, "{ceph_daemon", source->target);
        return;
    }
    bool shared = false;
    for (size_t i = 0; i < count && !shared; i++) {
        AUTO_FREE char *other = short_instance_id(sources[i].target);
        shared = &sources[i] != source && text_equal(other, id);
    }
    put_label(out, "{instance_id", shared ? source->target + strlen("rgw.") : id);
}

typedef struct Cursor {
    const Counters *counters;
    size_t at, end;
    Buffer label;
} Cursor;

static const CounterFamily *family_at(const Cursor *cursor)
{
    return cursor->at < cursor->end ? cursor->counters->samples.items[cursor->at].family : NULL;
}

/* Merges the daemons' sorted samples, because all lines of a metric must stand together. */
static void write_families(Cursor *cursors, size_t count, Buffer *page)
{
    for (;;) {
        const CounterFamily *next = NULL;
        for (size_t i = 0; i < count; i++) {
            const CounterFamily *family = family_at(&cursors[i]);
            if (family && (!next || strcmp(family->name, next->name) < 0))
                next = family;
        }
        if (!next)
            return;
        buffer_puts(page, next->heading);
        size_t name_length = strlen(next->name);
        for (Cursor *cursor = cursors; cursor < cursors + count; cursor++)
            for (; family_at(cursor) && strcmp(family_at(cursor)->name, next->name) == 0; cursor->at++) {
                const CounterSample *sample = &cursor->counters->samples.items[cursor->at];
                buffer_append(page, next->name, name_length);
                buffer_append(page, cursor->label.data, cursor->label.length);
                buffer_append(page, cursor->counters->text.data + sample->start, sample->length);
            }
    }
}

static void write_incomplete(const CounterSource *sources, size_t count, Buffer *page)
{
    const char *heading = "# HELP " INCOMPLETE_METRIC " Some of the daemon's counters are past a limit or unreadable.\n"
                          "# TYPE " INCOMPLETE_METRIC " gauge\n";
    for (size_t i = 0; i < count; i++)
        if (sources[i].up && sources[i].counters->incomplete) {
            buffer_puts(page, heading);
            heading = "";
            put_label(page, INCOMPLETE_METRIC "{ceph_daemon", sources[i].target);
            buffer_puts(page, "} 1\n");
        }
}

void counters_write(const CounterSource *sources, size_t count, const char *hostname, Buffer *page)
{
    if (count == 0)
        return;
    AUTO_FREE Cursor *cursors = xcalloc(count, sizeof(*cursors));
    buffer_puts(page, "# HELP " UP_METRIC " Whether the daemon answers on its admin socket.\n"
                      "# TYPE " UP_METRIC " gauge\n");
    for (size_t i = 0; i < count; i++) {
        put_label(page, UP_METRIC "{ceph_daemon", sources[i].target);
        put_label(page, ",hostname", hostname);
        buffer_printf(page, "} %d\n", sources[i].up);
        cursors[i] =
            (Cursor){.counters = sources[i].counters, .end = sources[i].up ? sources[i].counters->samples.count : 0};
        put_daemon_label(&cursors[i].label, &sources[i], sources, count);
    }
    write_families(cursors, count, page);
    write_incomplete(sources, count, page);
    for (size_t i = 0; i < count; i++)
        buffer_clear(&cursors[i].label);
}
