import http.server
import multiprocessing
import pathlib
import threading
import urllib.request


def square(number):
    return number * number


def main():
    with multiprocessing.Pool(2) as pool:
        pathlib.Path("result").write_text(str(pool.map(square, range(4))))
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    answer = urllib.request.urlopen(f"http://localhost:{server.server_port}/result")
    print(answer.read().decode(), "over http")
