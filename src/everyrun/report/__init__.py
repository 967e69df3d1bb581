"""Results as people read them.

`views` holds the view models, which work out and word each figure and sentence once. `terminal`,
`exports` and `site` lay them out, and `formatting` turns single values into text for all of them.
"""
