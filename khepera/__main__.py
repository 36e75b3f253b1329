from khepera.cli import main

main(prog_name="khepera")
