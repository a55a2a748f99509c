"""The dashboard: pages that aiohttp serves and Jinja renders, and that refresh themselves."""
