"""Options and alternatives, in the words that the CLI and the dashboard share."""

LABELS = {
    "local": "Local only",
    "cheapest": "Cheapest in time",
    "fastest": "Fastest within the cap",
    "overrun": "Past the cap",
    "restart": "Start those tasks again elsewhere",
    "wait": "Wait for the host",
    "rerun": "Rerun only the failed tasks",
    "leave": "Leave them failed, and run no later job",
    "replace": "Replace the node, and start its tasks again",
    "add-nodes": "Add nodes",
    "be-late": "Accept lateness",
    "go-on": "Go on",
    "go-local": "Finish on local hosts",
}

SOURCES = {
    "given": "as given",
    "history": "from your past jobs of this name",
    "h_rt": "its h_rt, so probably too long",
    "assumed": "only the site's guess, since it has no history and no h_rt",
    "measured": "from the tasks that have finished",
    "reported": "from its pace so far",
}
