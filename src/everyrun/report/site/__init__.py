"""Results as web pages: `write_site` writes them into a folder, and `serve_site` serves them live.

`pages.Site` knows every address, and renders each from a template. All text reaches a page through
`rendering`, which escapes it and takes out keys and local paths. No page needs JavaScript.
"""

from everyrun.report.site.addresses import compare_page, run_page, run_slug
from everyrun.report.site.pages import write_site
from everyrun.report.site.server import LiveSite, serve_site
