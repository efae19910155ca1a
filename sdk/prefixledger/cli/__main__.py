from prefixledger.cli import main

main(prog_name="prefixledger")
