#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/config/config.h"
#include "agent/config/reader.h"
#include "tests/unit/scratch.h"

#define AUTO_CONFIG CLEANUP(config_freep)
#define ETCD(rest) "etcd:\n- name: a\n  " rest "\n"

static int enter_with_conf_d(void **state)
{
    return enter_scratch(state) < 0 ? -1 : directory_make("conf.d", 0700);
}

/* With no newline added. */
static void put_exactly(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(fd_write_all(fd, text, strlen(text)), 0);
}

static Config *load(const char *text)
{
    Config *config = NULL;
    Error error = {""};
    put_exactly("m.yaml", text);
    if (config_load("m.yaml", &config, &error) < 0) {
        fail_msg("%s\nwas refused: %s", text, error.text);
        abort();
    }
    return config;
}

/* `wanted` is how the error starts, then after a '*' something that it holds. */
static void assert_refused(const char *text, const char *wanted)
{
    Config *config = NULL;
    Error error = {""};
    put_exactly("m.yaml", text);
    size_t head = strcspn(wanted, "*");
    if (config_load("m.yaml", &config, &error) >= 0 || strncmp(error.text, wanted, head) != 0 ||
        (wanted[head] && !strstr(error.text, wanted + head + 1)) || strstr(error.text, "hunter2"))
        fail_msg("%.200s\ngave \"%s\", not \"%s\"", text, error.text, wanted);
}

static void assert_list(const Strings *list, const char *wanted)
{
    AUTO_BUFFER Buffer joined = {0};
    EACH (item, list)
        buffer_join(&joined, "|", *item);
    assert_string_equal(buffer_text(&joined), wanted);
}

static void test_a_file_that_says_nothing_gives_the_defaults(UNUSED void **state)
{
    static const char *const texts[] = {"",   "# none\n",        "---\n",
                                        "{}", "---\n...\n---\n", "ceph:\ntls:\netcd:\nlisten:\n"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_CONFIG Config *config = load(texts[i]);
        const Settings *settings = config->settings;
        assert_list(&config->listen, "127.0.0.1:19926");
        assert_list(&settings->ceph.command, "ceph");
        assert_string_equal(config->socket, "/run/storvigil/agent.sock");
        assert_string_equal(settings->state_dir, "/var/lib/storvigil");
        assert_true(settings->interval == SECOND && settings->timeout == 3 * SECOND);
        assert_true(settings->hung_after == 30 * SECOND && settings->host_interval == 10 * SECOND);
        assert_true(settings->busy_limit == HOUR && settings->walk_interval == HOUR && settings->retire_after == HOUR);
        assert_true(settings->discover);
        assert_false(settings->repair || settings->ceph.counters || settings->ceph.allow_loop_devices);
        assert_false(config->plaintext || settings->ceph.owner || config->tls.cert_file || settings->entries.count);
    }
}

static void test_every_key_reaches_its_field(UNUSED void **state)
{
    AUTO_CONFIG Config *config = load(
        "listen: ['[0::1]:2', LOCALHOST:1, 127.0.0.1:1, 10.0.0.1:3]\nplaintext: Yes\nsocket: /s\nstate_dir: //v/./w/\n"
        "interval: 10ms\ntimeout: 2m\nhung_after: 1.5s\nbusy_limit: 4s\nhost_interval: 5S\nwalk_interval: 1h30m\n"
        "retire_after: 2d\ndiscover: off\nexpect: [etcd, osd.0@5ca1ab1e]\n"
        "ignore: ['osd.*/mem*', mgr.x]\nrepair: TRUE\n"
        "ceph: {socket_dirs: [/a, /b], data_roots: /srv/c, allow_loop_devices: true, counters: on,\n"
        "       command: cephadm  shell -- ceph, owner: 167:168}\n"
        "tls: {cert_file: /c, key_file: /k, client_ca_file: /ca}\n"
        "etcd:\n- {name: main, url: 'HTTPS://[::1]:2379/', metrics_url: 'http://h:1/metrics', ca_file: /1,\n"
        "   cert_file: /2, key_file: /3, user: u, password_file: /4, data_dir: /srv/e, owner: root,\n"
        "   desired_members: 3, desired_version: v3.5.16, retries: 0}\n"
        "directories:\n- {name: main, path: /srv/b/, owner: 'root:5', repair: true}\n");
    const Settings *settings = config->settings;
    assert_list(&config->listen, "10.0.0.1:3|127.0.0.1:1|[::1]:2");
    assert_int_equal(config->expect.count, 2);
    assert_string_equal(config->expect.items[0], "etcd");
    assert_string_equal(config->expect.items[1], "osd.0@5ca1ab1e");
    assert_list(&config->ignore, "osd.*/mem*|mgr.x");
    assert_list(&settings->ceph.socket_dirs, "/a|/b");
    assert_list(&settings->ceph.data_roots, "/srv/c");
    assert_list(&settings->ceph.command, "cephadm|shell|--|ceph");
    assert_true(settings->interval == 10 * MILLISECOND && settings->timeout == 2 * MINUTE);
    assert_true(settings->hung_after == 1500 * MILLISECOND && settings->busy_limit == 4 * SECOND);
    assert_true(settings->host_interval == 5 * SECOND && settings->walk_interval == 90 * MINUTE);
    assert_true(settings->retire_after == 2 * DAY && !settings->discover && settings->repair && config->plaintext);
    assert_true(settings->ceph.allow_loop_devices && settings->ceph.counters);

    const Entry *etcd = settings_entry(settings, "etcd.main"), *directory = settings_entry(settings, "dir.main");
    assert_true(etcd->kind == KIND_ETCD && etcd->desired_members == 3 && etcd->retries == 0 && !etcd->repair);
    assert_true(directory->kind == KIND_DIR && directory->repair);
    char *const *at = etcd->place.at;
    const char *const texts[][2] = {
        {config->socket, "/s"},
        {settings->state_dir, "/v/w"},
        {settings->ceph.owner, "167:168"},
        {config->tls.cert_file, "/c"},
        {config->tls.key_file, "/k"},
        {config->tls.client_ca_file, "/ca"},
        {at[PLACE_URL], "https://[::1]:2379"},
        {at[PLACE_METRICS_URL], "http://h:1"},
        {at[PLACE_CA_FILE], "/1"},
        {at[PLACE_CERT_FILE], "/2"},
        {at[PLACE_KEY_FILE], "/3"},
        {at[PLACE_USER], "u"},
        {at[PLACE_PASSWORD_FILE], "/4"},
        {at[PLACE_DATA_DIR], "/srv/e"},
        {at[PLACE_OWNER], "0:0"},
        {etcd->desired_version, "3.5.16"},
        {directory->place.at[PLACE_DATA_DIR], "/srv/b"},
        {directory->place.at[PLACE_OWNER], "0:5"},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_string_equal(texts[i][0], texts[i][1]);
}

static void test_a_unix_url_names_its_socket(UNUSED void **state)
{
    AUTO_CONFIG Config *config = load(ETCD("url: unix:///run/e/localhost:2379") "- name: bare\n");
    const Entry *entry = settings_entry(config->settings, "etcd.a");
    assert_string_equal(entry->place.at[PLACE_URL], "unix:///run/e/localhost:2379");
    assert_string_equal(entry->place.at[PLACE_SOCKET], "/run/e/localhost:2379");
    assert_int_equal(settings_entry(config->settings, "etcd.bare")->retries, DEFAULT_RETRIES);
}

static void test_drop_ins_merge_entries_and_replace_lists(UNUSED void **state)
{
    put_exactly("conf.d/20.yaml", "interval: 3s\nlisten: []\n" ETCD("key_file: /k") "- name: b\n");
    put_exactly("conf.d/10.yaml", "interval: 2s\nceph: {socket_dirs: [/new]}\n" ETCD("url: http://new:1"));
    put_exactly("conf.d/30.yaml.dpkg-old", "nonsense");
    put_exactly("conf.d/.#30.yaml", "nonsense");
    put_exactly("conf.d/40.yml", "nonsense");
    AUTO_CONFIG Config *config =
        load("interval: 9s\nceph: {socket_dirs: [/old], counters: true}\n" ETCD("url: http://old:1\n  cert_file: /c"));
    const Settings *settings = config->settings;
    assert_list(&config->files, "m.yaml|./conf.d/10.yaml|./conf.d/20.yaml");
    assert_list(&config->passed_over, "./conf.d/40.yml");
    assert_list(&config->listen, "");
    assert_list(&settings->ceph.socket_dirs, "/new");
    assert_true(settings->interval == 3 * SECOND && settings->ceph.counters && settings->entries.count == 2);
    const Place *place = &settings_entry(settings, "etcd.a")->place;
    assert_string_equal(place->at[PLACE_URL], "http://new:1");
    assert_string_equal(place->at[PLACE_CERT_FILE], "/c");
    assert_string_equal(place->at[PLACE_KEY_FILE], "/k");

    put_exactly("conf.d/50.yaml", "\n\ntimeout: soon\n");
    assert_refused("", "./conf.d/50.yaml:3: timeout: ");
}

static void test_files_as_editors_and_generators_write_them(UNUSED void **state)
{
    AUTO_CONFIG Config *config = load("\xef\xbb\xbf%YAML 1.1\r\n---\r\n\"interval\" : ' 2s ' # why\r\netcd:\r\n"
                                      "- &first {name: a, ca_file: !!str /ca, retries: '7'}\r\n"
                                      "- {<<: *first, name: b}\r\n...\r\n");
    const Entry *entry = settings_entry(config->settings, "etcd.b");
    assert_true(config->settings->interval == 2 * SECOND && entry->retries == 7);
    assert_string_equal(entry->place.at[PLACE_CA_FILE], "/ca");
}

static void test_errors_name_file_line_and_key(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"\nintervall: 1s", "m.yaml:2: intervall: unknown key; did you mean interval?"},
        {"Hung-After: 1s", "m.yaml:1: Hung-After: *hung_after?"},
        {"directory: []", "m.yaml:1: directory: *directories?"},
        {"socket_dirs: []", "m.yaml:1: socket_dirs: *under ceph"},
        {"ceph:\n  interval: 1s", "m.yaml:2: ceph.interval: *top level"},
        {ETCD("password: hunter2"), "m.yaml:3: etcd.password: *password_file?"},
        {"\"\\e[2J\": 1", "m.yaml:1: ?[2J: unknown key"},
        {"\"interval\\0\": 1s", "m.yaml:1: syntax: a key"},
        {"interval: 1s\ninterval: 1s", "m.yaml:2: interval: *line 1"},
        {"ceph: {}\nceph: {}", "m.yaml:2: ceph: repeated"},
        {ETCD("") "- name: a", "m.yaml:4: etcd.name: *line 2"},
        {"interval: 5", "m.yaml:1: interval: *unit"},
        {"interval: -1s", "m.yaml:1: interval: *not a duration"},
        {"interval: 9ms", "m.yaml:1: interval: *10ms"},
        {"interval: 99999999d", "m.yaml:1: interval: *100 years"},
        {"interval:", "m.yaml:1: interval: has no value"},
        {"interval: [1s]", "m.yaml:1: interval: expected a single value"},
        {"interval:1s", "m.yaml:1: syntax: *blank after the colon"},
        {"repair: maybe", "m.yaml:1: repair: *neither"},
        {"state_dir: state", "m.yaml:1: state_dir: *absolute"},
        {"state_dir: \"/a\\0b\"", "m.yaml:1: state_dir: *control"},
        {"state_dir: \"/a\\nb\"", "m.yaml:1: state_dir: *control"},
        {"socket: /run/", "m.yaml:1: socket: *directory"},
        {"listen:\n- 127.0.0.1:1\n- 127.0.0.1:65536", "m.yaml:3: listen: *IP:PORT"},
        {"listen: example.org:80", "m.yaml:1: listen: *IP:PORT"},
        {"listen: '::1:80'", "m.yaml:1: listen: *IP:PORT"},
        {"listen: '[:80'", "m.yaml:1: listen: *IP:PORT"},
        {"listen: 0.0.0.0:80", "m.yaml:1: listen: *beyond loopback"},
        {"listen: '[::]:80'", "m.yaml:1: listen: *beyond loopback"},
        {"tls: {cert_file: /c}", "m.yaml:1: tls.cert_file: needs key_file"},
        {"tls: {client_ca_file: /c}", "m.yaml:1: tls.client_ca_file: needs cert_file"},
        {"tls: true", "m.yaml:1: tls: expected"},
        {"expect: [osd3]", "m.yaml:1: expect: *not a target"},
        {"expect: [osd.x]", "m.yaml:1: expect: *not a target"},
        {"expect: [osd.0@5ca1]", "m.yaml:1: expect: *not a target"},
        {"expect: [mon.a@5ca1ab1x]", "m.yaml:1: expect: *cannot be"},
        {"expect: [mon.a/b]", "m.yaml:1: expect: *cannot be"},
        {"expect: [dir.x]", "m.yaml:1: expect: *no entry"},
        {"ignore: [osd.1/memroy]", "m.yaml:1: ignore: *matches no check"},
        {"ignore: osd.1, osd.2", "m.yaml:1: ignore: *not one"},
        {"ignore:\n- */memory", "m.yaml:2: syntax: *quote"},
        {"repair: no\ninterval:\u00a02s\ntimeout: 1s", "m.yaml:2: syntax: *no-break space"},
        {"interval:\u00a02s\nexpect: [osd.1]", "m.yaml:2: syntax: *plain blank after its colon"},
        {"ceph:\n  owner: root\n\tcounters: true", "m.yaml:3: syntax: *tabs"},
        {"expect: [osd.1\nrepair: no", "m.yaml:2: syntax: *from line 1"},
        {"ceph:\n\tcounters: true", "m.yaml:2: syntax: *spaces"},
        {"\n# caf\xe9 noir\n", "m.yaml:2: syntax: *UTF-8"},
        {"repair: no\n---\nrepair: yes", "m.yaml:2: syntax: a second document"},
        {"socket: !vault /x", "m.yaml:1: syntax: tags"},
        {"ceph: {command: []}", "m.yaml:1: ceph.command: *program"},
        {"ceph: {command: [./ceph]}", "m.yaml:1: ceph.command: *program"},
        {"ceph: {command: sh -c 'ceph'}", "m.yaml:1: ceph.command: no shell"},
        {"ceph: {owner: no-such-account}", "m.yaml:1: ceph.owner: there is no user"},
        {"ceph: {data_roots: [/var/lib/]}", "m.yaml:1: ceph.data_roots: *system"},
        {"etcd: {name: a}", "m.yaml:1: etcd: expected a list"},
        {"etcd:\n- url: http://a", "m.yaml:2: etcd.name: every entry"},
        {"etcd:\n- name: a b", "m.yaml:2: etcd.name: *cannot be"},
        {ETCD("url: https://me:hunter2@a:1"), "m.yaml:3: etcd.url: *password_file"},
        {ETCD("url: me:hunter2@a:1"), "m.yaml:3: etcd.url: *password_file"},
        {ETCD("url: 127.0.0.1:2379"), "m.yaml:3: etcd.url: *http://"},
        {ETCD("url: http://a:1,http://b:1"), "m.yaml:3: etcd.url: *one URL"},
        {ETCD("url: http://a:1/?token=hunter2"), "m.yaml:3: etcd.url: *no path"},
        {ETCD("url: http://a:99999"), "m.yaml:3: etcd.url: is not a URL"},
        {ETCD("url: unix://localhost:2379"), "m.yaml:3: etcd.url: *absolute"},
        {ETCD("key_file: /k"), "m.yaml:3: etcd.key_file: needs cert_file"},
        {ETCD("user: me"), "m.yaml:3: etcd.user: needs password_file"},
        {ETCD("user: me:hunter2"), "m.yaml:3: etcd.user: *password_file"},
        {ETCD("password_file: hunter2"), "m.yaml:3: etcd.password_file: *absolute"},
        {ETCD("data_dir: /etc"), "m.yaml:3: etcd.data_dir: *system"},
        {ETCD("retries: -1"), "m.yaml:3: etcd.retries: *whole number"},
        {ETCD("desired_members: 0"), "m.yaml:3: etcd.desired_members: *from 1"},
        {ETCD("desired_version: latest"), "m.yaml:3: etcd.desired_version: *3.5.16"},
        {"directories: [{name: a}]", "m.yaml:1: directories.name: needs path"},
        {"directories: [{name: a, path: //}]", "m.yaml:1: directories.path: / is a system"},
        {"directories: [{name: a, path: /srv/a/../../etc}]", "m.yaml:1: directories.path: *\"..\""},
        {"directories:\n- {name: a, path: /srv/a, owner: '1:1', repair: true}\n"
         "- {name: b, path: /srv/a/b, owner: '2:2', repair: true}",
         "m.yaml:3: directories.path: overlaps /srv/a"},
        {"&a {<<: *a}", "m.yaml:1: <<: *deep"},
        {"expect: &a [*a]", "m.yaml:1: expect: expected a list of single values"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void test_only_regular_files_and_the_null_device_are_read(UNUSED void **state)
{
    AUTO_CONFIG Config *config = NULL;
    Error error;
    assert_int_equal(config_load("absent.yaml", &config, &error), -ENOENT);
    assert_string_equal(error.text, "absent.yaml: cannot read it: No such file or directory");
    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_int_equal(config_load("fifo", &config, &error), -EINVAL);
    assert_int_equal(config_load("/dev/null", &config, &error), 0);
}

static void test_input_past_a_limit_is_refused(UNUSED void **state)
{
    static const struct {
        const char *head, *before, *after;
        int times;
        const char *wanted;
    } cases[] = {
        {"", "# ", " .........................\n", 50000, "m.yaml: larger than 1.0 MiB"},
        {"expect: ", "[", ",", 100000, "m.yaml:1: syntax: nested"},
        {"expect:\n", "- &a", " osd.1\n", 2000, "m.yaml:1026: syntax: *anchors"},
        {"expect:\n", "- osd.", "\n", 5000, "m.yaml:1: expect: *4096 items"},
        {"expect: [", "", ",", 150000, "m.yaml:1: syntax: *tokens"},
        {"etcd:\n", "- name: e", "\n", 2000, "m.yaml:1026: etcd: *1024 entries"},
        {"listen:\n", "- 127.0.0.", ":1\n", 32, "m.yaml:1: listen: *31 addresses"},
        {"state_dir: ", "/", "", 2000, "m.yaml:1: state_dir: *4095 bytes"},
        {"socket: ", "/", "", 50, "m.yaml:1: socket: *107"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER Buffer text = {0};
        buffer_puts(&text, cases[i].head);
        for (int n = 0; n < cases[i].times; n++)
            buffer_printf(&text, "%s%d%s", cases[i].before, n, cases[i].after);
        assert_refused(text.data, cases[i].wanted);
    }

    AUTO_BUFFER Buffer laughs = {0};
    buffer_puts(&laughs, "expect:\n- &a0 osd.1\n");
    for (int n = 0; n < 100; n++)
        buffer_printf(&laughs, "- &a%d [*a%d, *a%d]\n", n + 1, n, n);
    assert_refused(laughs.data, "m.yaml:3: expect: expected");
}

static void test_damaged_text_is_taken_or_refused_with_its_line(UNUSED void **state)
{
    static const char sample[] = "listen: ['[::1]:1']\nceph:\n  command: a b\nignore: [a/device]\netcd:\n"
                                 "- &a {name: a, url: 'http://a:1'}\n- <<: *a\n  name: b\n";
    static const char noise[] = "[]{}:,-&*!|>'\"#\n \t\0\xff";
    unsigned seed = 1;
    for (int round = 0; round < 3000; round++) {
        AUTO_BUFFER Buffer text = {0};
        buffer_puts(&text, sample);
        for (int n = 0; n <= round % 3; n++)
            text.data[(size_t)rand_r(&seed) % text.length] = noise[(size_t)rand_r(&seed) % (sizeof(noise) - 1)];
        CLEANUP(blocks_clear) Blocks blocks = {0};
        blocks_add(&blocks, SECTION_TOP);
        Error error;
        if (config_read_text("f", &text, &blocks, &error) < 0)
            assert_in_range(strtoul(text_after(error.text, "f:"), NULL, 10), 1, 13);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_with_conf_d, leave_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_file_that_says_nothing_gives_the_defaults),
        TEST(test_every_key_reaches_its_field),
        TEST(test_a_unix_url_names_its_socket),
        TEST(test_drop_ins_merge_entries_and_replace_lists),
        TEST(test_files_as_editors_and_generators_write_them),
        TEST(test_errors_name_file_line_and_key),
        TEST(test_only_regular_files_and_the_null_device_are_read),
        TEST(test_input_past_a_limit_is_refused),
        TEST(test_damaged_text_is_taken_or_refused_with_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
