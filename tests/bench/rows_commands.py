"""The commands that ask agents."""
import json
import socket

from lab import binary, free_port, listening, storvigil

from . import Figure, row, time_command

NODES = 1000
NGINX_CONF = """
daemon off; pid {dir}/pid; error_log stderr; worker_rlimit_nofile 8192; events {{ worker_connections 4096; }}
http {{
    access_log off; open_file_cache max=1;
    client_body_temp_path {dir}; proxy_temp_path {dir}; fastcgi_temp_path {dir}; uwsgi_temp_path {dir};
    scgi_temp_path {dir};
    server {{ listen {port} backlog=4096; location / {{ root {dir}; try_files /status.json =404; }} }}
}}
"""


def node_list(lab, port):
    """Each node has a loopback address of its own."""
    path = lab.dir / f"nodes-{port}"
    path.write_text("".join(f"127.1.{number // 250}.{number % 250 + 1}:{port}\n" for number in range(NODES)))
    return path


def settled_agent(bench):
    agent = bench.agent()
    agent.wait_for(lambda: agent.cli("status", code=0), "finish every check")
    return agent


@row
def fleet(bench):
    directory, port = bench.lab.mkdir("nginx"), free_port()
    (directory / "status.json").write_text(json.dumps(settled_agent(bench).status()))
    (directory / "conf").write_text(NGINX_CONF.format(dir=directory, port=port))
    bench.lab.spawn("nginx", "-e", "stderr", "-c", directory / "conf").wait_for(lambda: listening(port), "listen")
    nodes = node_list(bench.lab, port)
    assert storvigil("fleet", "--file", nodes, code=0).stdout.startswith(f"{NODES} nodes: {NODES} ok")
    yield Figure("`fleet` on 1,000 endpoints, each with a real node's status",
                 time_command(binary(), "fleet", "--file", nodes, runs=5).wall, "s", 1)

    with socket.create_server(("", 0)) as silent:
        nodes = node_list(bench.lab, silent.getsockname()[1])
        yield Figure("`fleet --timeout 2s` on 1,000 silent endpoints",
                     time_command(binary(), "fleet", "--timeout", "2s", "--file", nodes, runs=2, check=False).wall,
                     "s", 2.5)


@row
def commands(bench):
    agent = settled_agent(bench)
    floor = time_command(binary(), "--version").wall
    for command in (["status"], ["wait", "osd.0"], ["endpoints", "etcd"]):
        wall = time_command(binary(), *command, "--config", agent.config_file).wall
        yield Figure(f"`storvigil {' '.join(command)}` against `storvigil --version`", wall / floor, "x", 2)
