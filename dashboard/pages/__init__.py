"""The admin's pages. Importing a module adds its pages to the site."""
