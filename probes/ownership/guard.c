#include "probes/ownership/guard.h"

#include <fnmatch.h>
#include <string.h>

#include "common/file.h"

/* Refused with all that they hold. The leading "/var" of /var/run is dropped first. */
static const char *const whole_trees[] = {
    "/bin",
    "/boot",
    "/dev",
    "/efi",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix",
    "/proc",
    "/root/.ssh",
    "/sbin",
    "/snap",
    "/sys",
    "/sysroot",
    "/usr",
    "/run/credentials",
    "/run/dbus",
    "/run/sshd",
    "/run/storvigil",
    "/run/sudo",
    "/run/systemd",
    "/run/udev",
    "/var/lib/apt",
    "/var/lib/dpkg",
    "/var/lib/polkit-1",
    "/var/lib/rpm",
    "/var/lib/snapd",
    "/var/lib/storvigil",
    "/var/lib/sudo",
    "/var/lib/systemd",
    "/var/log/audit",
    "/var/log/journal",
    "/var/spool/cron",
    "/opt/bin",
    "/opt/cni",
};

/* Places inside those trees where a daemon's own files do live. */
static const char *const exceptions[] = {
    "/dev/shm/*",  "/etc/ceph",          "/etc/ceph/*",     "/etc/etcd",
    "/etc/etcd/*", "/usr/local/var/*/*", "/usr/local/etcd", "/usr/local/etcd/*",
};

/* Refused themselves, though a directory further down may be a daemon's. */
static const char *const shared_directories[] = {
    "/",
    "/home",
    "/media",
    "/mnt",
    "/opt",
    "/root",
    "/run",
    "/run/lock",
    "/run/user",
    "/srv",
    "/tmp",
    "/var",
    "/var/backups",
    "/var/cache",
    "/var/home",
    "/var/lib",
    "/var/lib/containerd",
    "/var/lib/containers",
    "/var/lib/docker",
    "/var/lib/kubelet",
    "/var/lib/kubelet/pods",
    "/var/lib/private",
    "/var/lib/rancher",
    "/var/local",
    "/var/lock",
    "/var/log",
    "/var/mail",
    "/var/mnt",
    "/var/opt",
    "/var/roothome",
    "/var/snap",
    "/var/spool",
    "/var/srv",
    "/var/tmp",
    "/var/usrlocal",
};

static char *folded(const char *path)
{
    char *result = xcalloc(strlen(path) + 2, 1);
    size_t length = 0;

    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        size_t size = strcspn(path, "/");
        if (size == 2 && path[0] == '.' && path[1] == '.') {
            const char *slash = memrchr(result, '/', length);
            length = slash ? (size_t)(slash - result) : 0;
        } else if (size != 1 || path[0] != '.') {
            result[length++] = '/';
            memcpy(result + length, path, size);
            length += size;
        }
        path += size;
    }
    if (length == 0)
        result[length++] = '/';
    result[length] = '\0';
    return result;
}

bool path_is_system(const char *path)
{
    if (path[0] != '/')
        return true;
    AUTO_FREE char *plain = folded(path);
    const char *name = plain;
    if (path_within(name, "/var/run"))
        name += strlen("/var");

    for (size_t i = 0; i < COUNT_OF(exceptions); i++)
        if (fnmatch(exceptions[i], name, 0) == 0)
            return false;
    for (size_t i = 0; i < COUNT_OF(whole_trees); i++)
        if (path_within(name, whole_trees[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(shared_directories); i++)
        if (text_equal(name, shared_directories[i]))
            return true;
    return false;
}
