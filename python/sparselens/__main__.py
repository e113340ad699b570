from sparselens.cli import main

main()
