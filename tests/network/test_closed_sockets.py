"""The supervisor's copy keeps a socket alive after the guest has closed it, and that must not show."""

from cli.checks import output_of
from network.guests import python, python_command
from support import Box

# The supervisor frees closed sockets together, so the listener's client wakes once the others have gone.
CLOSE_WHILE_WATCHED = """
watched = select.epoll()
for _ in range(20):
    with socket.socket(AF_INET, SOCK_DGRAM) as closed:
        watched.register(closed, select.EPOLLIN)
with socket.create_server(("127.0.0.1", 0)) as listener:
    client = create_connection(listener.getsockname())
watched.register(client, select.EPOLLIN)
print([fd == client.fileno() for fd, _ in watched.poll()])
"""


def test_a_closed_datagram_socket_gives_epoll_no_hang_up(box: Box) -> None:
    command = python_command(CLOSE_WHILE_WATCHED)
    # The pause lets the guest look in between the closing of a socket's two ends.
    slowed = ["strace", "-o", "/dev/null", "--trace=close", "--inject=close:delay_exit=200", box.binary]
    # The leak checker cannot work under a tracer.
    inside = box.native(*slowed, "run", "--", *command, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert output_of(inside) == output_of(box.native(*command)) == "[True]\n"


def test_a_listener_keeps_its_port_for_as_long_as_it_lies_in_a_message(box: Box) -> None:
    script = """
sender, receiver = socket.socketpair()
with socket.create_server(("127.0.0.1", 8000)) as listener:
    socket.send_fds(sender, [b"x"], [listener.fileno()])
time.sleep(1.3); print(reach("127.0.0.1", 8000))
with socket.socket(fileno=socket.recv_fds(receiver, 1, 1)[1][0]) as listener: print(listener.accept()[1][0])
print(reach("127.0.0.1", 8000))
"""
    assert python(box, script) == ["ok", "127.0.0.1", "ECONNREFUSED"]
