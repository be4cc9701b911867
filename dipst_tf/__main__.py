from dipst_tf.cli import main

main()
