/* What the fuzz targets share. An input is the name of a parser on one line, then parts with a "%%" line between. */
#pragma once

#include "common/buffer.h"
#include "common/json.h"
#include "probes/http.h"
#include "probes/probe.h"

#define PART_SEPARATOR "\n%%\n"
#define PART_LIMIT 10
/* For whatever takes the wall clock. */
#define SOME_TIME (20000 * DAY)

/* It ends in a NUL that `length` leaves out, with no room after that, so that ASan sees a read past it. */
typedef struct Part {
    char *text;
    size_t length;
} Part;

typedef struct Parser {
    const char *target, *name;
    /* Always given PART_LIMIT parts, which it may cut up. False if the product refused them. */
    bool (*run)(Part *parts);
} Parser;

/* Each ends with all zeroes. */
extern const Parser ceph_parsers[], etcd_parsers[], etcd_cycle_parsers[], config_parsers[], host_parsers[],
    discovery_parsers[], state_parsers[], snapshot_parsers[], stream_parsers[], hook_parsers[];

/* Every parser of every target, then NULL. */
const Parser *parser_at(size_t index);
/* The one that the input's first line names, or NULL. */
const Parser *parser_for(const char *input, size_t size);
bool parser_run(const Parser *parser, const char *input, size_t size);
/* The caller clears them. */
Strings part_lines(const Part *part);

/* Until this is called with NULL, the product's file_read*(), directory_list(), access(), stat() and realpath() see
 * only these files. A part is a path on one line, then the content; /proc/PID stands for every process. */
void pretend_files(const Part *parts);

/* Past the kernel's limit, so that nothing but the pretended files is there for it. */
#define NO_PID 5000000

/* The product's connect() never dials: it is refused, or gets a socket pair whose far end is left here. */
typedef struct Wire {
    const Part *greetings; /* what each far end says before it hangs up; NULL leaves them open and silent */
    int ends[PART_LIMIT];
    size_t count;
} Wire;
void wire_plug(Wire *wire);
void wire_unplug(Wire *wire);

/* In place of the HTTP client, the worker threads and the clock of a probe. */
typedef struct Stage {
    LIST(HttpClient *) clients;
    LIST(Job *) jobs;
    Usec now;
    /* Sees each request, with the owner of its client. */
    void (*sent)(struct Stage *stage, const void *owner, const HttpRequest *request);
} Stage;
void stage_open(Stage *stage);
void stage_close(Stage *stage);
/* Runs the jobs that have been started. */
void stage_work(Stage *stage);
/* Answers a request in flight whose URL holds this text. False if there is none. */
bool stage_reply(Stage *stage, const char *url, const HttpReply *reply);

/* Stops libFuzzer once it has had FUZZ_SECONDS of CPU, if that is set, and aborts on an input that hangs. */
void watchdog_start(void);
void watchdog_note_input(void);

/* The properties. Each aborts where it does not hold. */
#define REQUIRE(condition, shown) ((condition) ? (void)0 : violated(__FILE__, __LINE__, #condition, shown))
_Noreturn void violated(const char *file, int line, const char *condition, const char *shown);

/* UTF-8 with no control character. Takes NULL. */
void require_clean(const char *text);
void require_clean_lines(const char *text);
void require_same(const char *first, const char *second);
/* The same for two generations of a document. A JSON number is exact only up to 2^53, so one past that excuses it. */
void require_stable(const char *first, const char *second);
void require_verdict(Verdict verdict);
void require_membership(const Membership *membership);
/* Also frees what the survey found, and returns how many that was. */
size_t require_survey(Survey *survey);
/* Prints a document, frees it and requires that it parses. The caller frees the text. */
char *require_printable(cJSON *document);
/* The caller frees the document. */
cJSON *require_json(const char *text);
/* Prometheus's text format, with each family in one piece and no series twice. */
void require_metrics(const char *page);
/* Tags that are well formed and balanced, and no stray bracket or quote. */
void require_html(const char *page);
