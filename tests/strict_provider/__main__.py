import argparse

from .server import Server

parser = argparse.ArgumentParser(description="Serve the strict provider on the loopback address.")
parser.add_argument("port", type=int, help="The port to listen on, or 0 for any free port.")
with Server(parser.parse_args().port) as server:
    print(server.url, flush=True)
    server.serve_forever()
