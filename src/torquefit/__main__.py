from torquefit.cli import main

main()
