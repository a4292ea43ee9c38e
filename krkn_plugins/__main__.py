from krkn_plugins.cli.main import main

main(prog_name="krkn-plugins")
