from abline.cli.main import main

main()
