from vulnscan.cli import main

main()
