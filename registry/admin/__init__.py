"""The admin's pages about what is released. Importing a module adds its pages to the site."""
