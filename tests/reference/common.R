# Shared by the scripts beside it. Run each from the project's root: Rscript tests/reference/NAME.R
icuSetCollate(locale = "en_US")

dataset <- function(name) {
  paths <- file.path(c("examples/data", "tests/data"), paste0(name, ".csv"))
  read.csv(paths[file.exists(paths)][1], stringsAsFactors = TRUE)
}

# One entry of `values` a line, so that a change to one case is a one-line diff.
write_reference <- function(name, values) {
  json <- function(x) jsonlite::toJSON(x, digits = I(15), auto_unbox = TRUE, na = "null", null = "null")
  lines <- paste0(vapply(names(values), json, ""), ": ", vapply(values, json, ""), collapse = ",\n")
  writeLines(c("{", lines, "}"), file.path("tests/reference", paste0(name, ".json")))
}
