"""Results as web pages: `write_site` writes them into a folder, and `server` serves them live.

`pages.Site` knows every address, and renders each from a template. All text reaches a page through
`rendering`, which escapes it and takes out keys and local paths. No page needs JavaScript.
"""

from everyrun.report.site.folder import write_site

__all__ = ["write_site"]
