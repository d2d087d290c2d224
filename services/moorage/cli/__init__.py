"""The `moorage` command. Subcommands import what they need when they run, so that --help is quick."""
