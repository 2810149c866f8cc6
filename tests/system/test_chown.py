"""storvigil chown --owner, on trees that try to lead it astray."""
import contextlib
import ctypes
import json
import multiprocessing
import os
import pty
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from lab import as_user, binary, run, storvigil, wait_until
from lab.trees import filesystem, fill, frozen, give, make, nest, owner, owners, stamps

USER = 1000
THEIRS = (USER, USER)
ROOTS = (0, 0)


def chown(*args, code=0, to="1000:1000", **options):
    __tracebackhide__ = True
    return json.loads(storvigil("chown", "--json", "--owner", to, *args, code=code, **options).stdout)


def counts(report):
    return tuple(report[key] for key in ("examined", "changed", "skipped", "failed"))


def reasons(report):
    return {os.path.basename(entry["path"]): entry["why"] for entry in report["entries"]}


@pytest.fixture
def tree(lab):
    return lab.mkdir("tree")


@pytest.fixture
def outside(lab):
    directory = lab.mkdir("outside")
    make(directory / "secret", mode=0o600)
    return directory


def test_only_what_is_wrong_is_written(tree):
    give(fill(tree, 3000), USER)
    program = make(tree / "program", USER, mode=0o4755)
    wrong = [make(tree / "d0/d3/user", 0, USER), make(tree / "d0/d9/group", USER, 0),
             make(tree / "d0/sub", directory=True)]
    before = stamps(tree)
    assert counts(chown(tree)) == (3036, 3, 0, 0)
    assert [owner(path) for path in wrong] == [THEIRS] * 3
    after = stamps(tree)
    assert len(set(after) - set(before)) == 3
    assert program.stat().st_mode & stat.S_ISUID

    os.utime(tree / "d0", (1, tree.stat().st_mtime))
    after = stamps(tree / "d0/d3")
    assert counts(chown(tree)) == (3036, 0, 0, 0)
    assert (tree / "d0").stat().st_atime == 1
    assert stamps(tree / "d0/d3") == after


def test_a_dry_run_lists_what_a_repair_then_does(tree, outside):
    make(tree / "file", 7, 8)
    os.link(outside / "secret", tree / "planted")
    before = stamps(tree)
    text = storvigil("chown", "--dry-run", "--owner", "user", tree, code=0).stdout
    assert f"would change {tree}/file: owned by 7:8\n" in text
    assert f"skipped {tree}/planted: has a hard link" in text
    assert text.endswith("3 examined, 2 would change to 1000:1000, 1 skipped, 0 failed\n")
    predicted = chown("--dry-run", tree)
    assert stamps(tree) == before
    assert counts(chown(tree)) == counts(predicted) == (3, 2, 1, 0)


def test_links_change_but_not_what_they_point_at(tree, outside):
    links = {"file": outside / "secret", "directory": outside, "dangling": "none", "loop": "loop"}
    for name, target in links.items():
        (tree / name).symlink_to(target)
    os.mkfifo(tree / "fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tree / "socket"))
    before = stamps(outside)
    assert counts(chown(tree)) == (7, 7, 0, 0)
    assert owners(tree) == {"1000:1000": 7}
    assert stamps(outside) == before


def test_lost_and_found_mounts_and_devices_are_skipped_and_counted(lab, outside):
    tree = filesystem(lab)
    make(tree / "file")
    os.mknod(tree / "null", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    lab.mount("--bind", "-o", "ro", outside, tree / "read-only")
    beside = make(tree / "lost+found/same-filesystem", directory=True)
    lab.mount("--bind", beside, tree / "bound")
    lab.mount("--bind", make(beside / "file"), make(tree / "bound-file"))
    report = chown(tree)
    assert counts(report) == (7, 2, 5, 0)
    assert reasons(report) == {"lost+found": "fsck's own directory", "null": "a device node", "bound": "a mount point",
                               "read-only": "a mount point", "bound-file": "a mount point"}
    assert owner(tree) == owner(tree / "file") == THEIRS
    assert set(owners(tree / "lost+found")) == set(owners(outside)) == set(owners(tree / "null")) == {"0:0"}


def test_what_cephadm_runs_as_root_stays_roots(tree):
    daemon = make(tree / "osd.0", directory=True)
    kept = [make(daemon / name) for name in ("unit.run", "unit.poststop", "sidecar-a.run")]
    given = [make(daemon / "keyring"), make(tree / "unit.txt")]
    assert counts(chown(tree)) == (7, 4, 3, 0)
    assert {owner(path) for path in kept} == {ROOTS} and {owner(path) for path in given} == {THEIRS}


def test_a_file_changes_only_if_all_its_links_are_inside(tree, outside):
    fill(tree / "store", 2000)
    run("cp", "-al", tree / "store", tree / "checkpoint")
    os.link(outside / "secret", tree / "one")
    os.link(outside / "secret", tree / "store/two")
    assert counts(chown(tree)) == (4047, 2045, 1, 0)
    assert owners(tree) == {"1000:1000": 4045, "0:0": 2}
    assert owner(outside / "secret") == ROOTS


def test_linked_files_are_left_where_anyone_may_link(lab, tree):
    setting = lab.dir / "setting"
    setting.write_text("0\n")
    lab.mount("--bind", setting, "/proc/sys/fs/protected_hardlinks")
    os.link(make(tree / "a"), tree / "b")
    make(tree / "single")
    report = chown(tree)
    assert counts(report) == (4, 2, 1, 0) and "fs.protected_hardlinks" in report["entries"][0]["why"]
    assert owner(tree / "a") == ROOTS


def test_setuid_does_not_pass_to_the_new_owner(tree):
    program = make(tree / "program", mode=0o6755)
    chown(tree)
    assert stat.S_IMODE(program.stat().st_mode) == 0o755


def test_odd_names_are_repaired_and_printed_as_text(tree):
    for name in (b"\xff\xfe", b"new\nline", b"\x1b[2J", b"x" * 255, b'"quoted"'):
        os.mknod(os.path.join(bytes(tree), name))
    lines = storvigil("chown", "--dry-run", "--owner", "1000:1000", tree, code=0, text=False).stdout.decode()
    assert len(lines.splitlines()) == 7 and "\x1b" not in lines
    assert len(chown("--dry-run", tree)["entries"]) == 6
    assert counts(chown(tree)) == (6, 6, 0, 0)


def test_a_single_file_and_a_relative_path(tree):
    inner = make(tree / "a/b", directory=True)
    make(inner / "this"), make(inner / "other")
    assert counts(chown("../b/this", cwd=inner)) == (1, 1, 0, 0)
    assert owner(inner / "this") == THEIRS and owner(inner) == owner(inner / "other") == ROOTS


@pytest.mark.parametrize("place", ["mkdir", "disk_dir"])
def test_a_tree_10000_deep_needs_few_descriptors(lab, place):
    tree = nest(getattr(lab, place)(), 10000)
    assert counts(chown(tree, wrapper=["prlimit", "--nofile=100"])) == (30001, 30001, 0, 0)
    assert owners(tree) == {"1000:1000": 30001}


def test_a_tree_past_the_depth_limit_is_reported(tree):
    report = chown(nest(tree, 16390), code=1)
    assert report["failed"] == 1 and "16384" in reasons(report)["d"]


def peak_memory(tree):
    process = subprocess.Popen([binary(), "chown", "--owner", "1000:1000", tree], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    assert process.returncode == 0
    return peak * 1024


@pytest.mark.parametrize("files", [100_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_a_huge_directory_takes_no_more_memory(lab, tree, files):
    small = peak_memory(fill(lab.mkdir(), 10_000, per_directory=files))
    assert peak_memory(fill(tree, files, per_directory=files)) < small + (2 << 20)
    assert owners(tree) == {"1000:1000": files + 1}


def test_a_killed_walk_is_finished_by_the_next(tree):
    """Each skipped entry prints a line, so a pipe that nobody reads stops the walk half-way."""
    fill(tree, 3000, per_directory=2)
    for directory in tree.glob("*/*"):
        os.mknod(directory / ("n" * 200), stat.S_IFCHR, os.makedev(1, 3))
    with subprocess.Popen([binary(), "chown", "--owner", "1000:1000", tree], stdout=subprocess.PIPE) as walk:
        walk.stdout.readline()
        walk.kill()
    assert walk.returncode == -signal.SIGKILL and owner(tree) == ROOTS
    done = owners(tree)["1000:1000"]
    assert chown(tree)["changed"] == 4516 - done
    assert owners(tree) == {"1000:1000": 4516, "0:0": 1500}


def test_failures_are_listed_and_the_rest_is_done(lab):
    tree = filesystem(lab)
    run("chattr", "+i", make(tree / "immutable"))
    make(tree / "file")
    report = chown(tree, code=1)
    assert counts(report) == (4, 2, 1, 1) and reasons(report)["immutable"] == "Operation not permitted"


def test_without_root_it_says_so(tree):
    result = storvigil("chown", "--owner", "etcd", tree, code=1, wrapper=as_user(USER))
    assert "takes root" in result.stderr and owner(tree) == ROOTS


def test_the_json_list_is_bounded(tree):
    report = chown("--dry-run", fill(tree, 1500))
    assert report["changed"] == 1517 and len(report["entries"]) == 1000 and report["truncated"]


def test_progress_is_for_terminals_only(tree):
    fill(tree, 1000)
    assert storvigil("chown", "--owner", "1:1", tree, code=0).stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run([binary(), "chown", "--owner", "2:2", tree], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    assert b" examined" in os.read(ours, 4096)
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize("name, complaint", [("nobody-here", "no user"), ("user:nothing", "no group"), ("", "no user"),
                                             ("-1:-1", "no user"), ("4294967295:0", "no user")])
def test_an_unknown_owner_is_refused(tree, name, complaint):
    assert complaint in storvigil("chown", f"--owner={name}", tree, code=2).stderr
    assert owner(tree) == ROOTS


def test_one_bad_path_stops_them_all(tree):
    assert "No such file" in storvigil("chown", "--owner", "user", tree, tree / "missing", code=2).stderr
    assert "--owner" in storvigil("chown", tree, code=2).stderr
    assert owner(tree) == ROOTS


@pytest.mark.parametrize("link_uid, directory_uid, mode, followed", [
    (0, 0, 0o755, True), (0, 0, 0o1777, True),
    (USER, 0, 0o755, False), (USER, 0, 0o1777, False), (0, USER, 0o755, False), (0, 0, 0o775, False)])
def test_only_links_that_root_controls_are_followed(tree, outside, link_uid, directory_uid, mode, followed):
    holder = make(tree / "holder", directory_uid, mode=mode, directory=True)
    (holder / "link").symlink_to(outside)
    os.lchown(holder / "link", link_uid, link_uid)
    make(outside / "below", directory=True)
    for path in (f"{holder}/link/below", f"{holder}/link/", f"{holder}/link"):
        result = storvigil("chown", "--owner", "user", path, code=0 if followed else 2)
        assert followed or f"{holder}/link is a link that a user other than root controls" in result.stderr
    assert owners(outside) == {"1000:1000" if followed else "0:0": 3}


def test_system_directories_are_refused(lab):
    """In a throwaway root where all that is borrowed is read-only, so that a broken guard harms nothing."""
    root = lab.mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", lab.mkdir("root"))
    lab.mount("--bind", "-o", "ro", "/usr", root / "usr")
    lab.mount("-t", "proc", "-o", "ro", "proc", root / "proc")
    for name in ("lib", "lib64", "bin"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("etc/ssh", "var/lib", "srv/data", "home", "tmp"):
        (root / name).mkdir(parents=True)
    make(root / "etc/shadow")
    run("cp", binary(), root / "storvigil")
    (root / "srv/link").symlink_to("/etc")
    lab.mount("--bind", root / "etc", root / "srv/bound")
    lab.mount("--bind", root, root / "srv/host")

    def attempt(path):
        return run("chroot", root, "/storvigil", "chown", "--owner", "1000:1000", path, check=False)

    for path in ("/", "//", ".", "/etc", "/etc/ssh", "/etc/shadow", "/usr", "/usr/share", "/bin", "/var", "/var/lib/",
                 "/home", "/tmp", "/srv/data/../..", "/srv/link", "/srv/link/ssh", "/srv/bound", "/srv/host",
                 "/srv/host/etc", "/proc/self/root/srv/data"):
        result = attempt(path)
        assert result.returncode == 2 and "system directory" in result.stderr, (path, result)
    assert not run("find", root, "-xdev", "-uid", USER, check=False).stdout  # it complains of srv/host
    assert attempt("/srv/data").returncode == 0 and owner(root / "srv/data") == THEIRS


def test_commands_on_one_tree_take_turns_that_no_user_can_hold_up(lab):
    tree = filesystem(lab)
    with frozen(tree):
        command = [binary(), "chown", "--json", "--owner", "user", tree]
        first, second = (subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2))
        wait_until(lambda: "-> OFDLCK" in Path("/proc/locks").read_text(), "one command to wait for the other")
    assert sorted(json.loads(process.communicate()[0])["changed"] for process in (first, second)) == [0, 1]
    assert run(*as_user(USER), "cat", "/run/storvigil/trees.lock", check=False).returncode != 0


def test_it_works_where_no_lock_can_be_made(lab, tree):
    lab.mount("-t", "tmpfs", "-o", "ro", "tmpfs", "/run/storvigil")
    assert counts(chown(tree)) == (1, 1, 0, 0)


def exchange(a, b, libc=ctypes.CDLL(None)):
    libc.renameat2(-100, a, -100, b, 2)


def swap_entries(tree, outside):
    while True:
        exchange(b"file", b"planted")
        exchange(b"directory", b"to-directory")
        exchange(b"other", b"to-file")


def link_and_unlink(tree, outside):
    """Once the inside name is gone, the outside file looks like any file with one link."""
    lone = str(outside / "lone")
    while True:
        os.link(lone, "flicker")
        os.unlink("flicker")


def move_a_link_ahead(tree, outside):
    """So that one inside name is seen twice, though the file itself never changes."""
    while True:
        exchange(b"first/carrier", b"last/carrier")


@contextlib.contextmanager
def meddling(meddle, *args):
    def begin():
        os.chdir(args[0])
        meddle(*args)

    process = multiprocessing.get_context("fork").Process(target=begin)
    process.start()
    try:
        yield
        assert process.is_alive()
    finally:
        process.kill()
        process.join()


@pytest.mark.parametrize("meddle", [swap_entries, link_and_unlink, move_a_link_ahead])
@pytest.mark.parametrize("walks", [300, pytest.param(10_000, marks=[pytest.mark.slow, pytest.mark.timeout(900)])])
def test_nothing_outside_changes_whatever_the_owner_does(lab, meddle, walks):
    base = lab.disk_dir()
    tree, outside = make(base / "tree", directory=True), make(base / "outside", directory=True)
    for name in ("directory", "first/carrier", "last/carrier"):
        (tree / name).mkdir(parents=True)
    for name in ("file", "other", "directory/secret"):
        make(tree / name)
    os.link(make(outside / "linked"), tree / "planted")
    os.link(make(outside / "carried"), tree / "first/carrier/link")
    make(outside / "lone")
    (tree / "to-file").symlink_to(make(outside / "secret"))
    (tree / "to-directory").symlink_to(outside)
    changed = 0
    with meddling(meddle, tree, outside):
        for batch in range(walks // 100):
            changed += chown(*[tree] * 100, to=f"{USER + batch}:{USER}", code=None)["changed"]
            assert owners(outside) == {"0:0": 5}
    assert changed > walks // 100


def test_a_deep_walk_does_not_climb_out_of_a_moved_directory(tree, outside):
    """Far down, the way back is through "..". The walk is held there by a full pipe while that is made to lead out."""
    nest(tree, 100)
    moved, bottom = tree.joinpath(*["d"] * 50), tree.joinpath(*["d"] * 100)
    # Deep too, so that a walk that did climb out would stay in the scratch directory.
    landing = make(outside.joinpath(*["o"] * 60), directory=True)
    for number in range(1000):
        os.mknod(bottom / f"null{number}", stat.S_IFCHR, os.makedev(1, 3))
    with subprocess.Popen([binary(), "chown", "--owner", "user", tree], stdout=subprocess.PIPE, text=True) as walk:
        walk.stdout.readline()
        moved.rename(landing / "d")
        assert "moved during the walk" in walk.stdout.read()
    assert walk.returncode == 1
    assert {owner(path) for path in (landing, *landing.parents[:60])} == {ROOTS}


def come_and_go(tree):
    while True:
        fill(tree / "busy", 300, per_directory=10)
        run("rm", "-r", tree / "busy")


def test_entries_that_vanish_are_no_failure(tree):
    fill(tree / "still", 500)
    with meddling(come_and_go, tree):
        report = chown(*[tree] * 100, code=None)
    assert set(reasons(report).values()) <= {"kept changing during the walk"}
    assert set(owners(tree / "still")) == {"1000:1000"}
