# The site's settings, for Zensical. `make docs` adds the pages and the menu; see scripts/docs_site.py.
site_name: segue
site_description: A durable, auditable runtime for teams of LLM agents
use_directory_urls: false

theme:
  font: false  # The site loads nothing from anywhere else.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, toggle: {icon: lucide/sun, name: Use the dark theme}}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, toggle: {icon: lucide/moon, name: Use the light theme}}

validation:
  invalid_links: true
  invalid_link_anchors: true

markdown_extensions:
  - admonition
  - tables
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../../src]
          options:
            extensions: [unpack_typeddict]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_signature_annotations: true
            show_source: false
