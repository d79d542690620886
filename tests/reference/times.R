# R's model.matrix for expressions of dates, datetimes and durations, across the changes of New York's clocks.
source("tests/reference/common.R")
library(splines)
Sys.setenv(TZ = "America/New_York")
invisible(Sys.setlocale("LC_TIME", "C"))
set.seed(1)
n <- 60
start <- rep(as.numeric(as.POSIXct(c("2024-03-08", "2024-11-01"))), each = n / 2)
raw <- list(y = round(rnorm(n), 2), t = start + 3600 * (0:29 * 3 + 2), stay = 3600 * sample(1:200, n))
raw$came <- raw$t %/% 86400 - sample(1:6, n, TRUE)
raw$due <- raw$came + sample(0:9, n, TRUE)
d <- with(raw, data.frame(
  y, t = .POSIXct(t, "America/New_York"), later = .POSIXct(t + stay, "Asia/Tokyo"), came = .Date(came),
  due = .Date(due), stay = as.difftime(stay, units = "secs"), text = format(.Date(due), "%d/%m/%Y")
))
midnight <- function(day) as.POSIXct(format(day))
seconds <- function(a, b) as.numeric(a) - as.numeric(b)

same <- c(
  "came", "t", "stay", "I(due - came)", "I(came + 7)", "I(t + stay)", "I(t - 60)", "I(due - came > stay)",
  "I(due - came < 3)", "I(t >= '2024-03-10')", "I(t < '2024-03-10 03:00')", "I(t > '2024/11/03 04:00:00')",
  "I(came >= '2024-3-5')", "I(came >= as.Date('2024-03-05'))",
  "I(came - as.Date('2024-01-01'))", "I(came - min(came))", "I(due - mean(came))", "as.numeric(came)",
  "as.numeric(due - came, units = 'weeks')", "as.numeric(stay, units = 'hours')", "difftime(later, t, units = 'mins')",
  "difftime(due, came, units = 'hours')", "I(stay > as.difftime(3, units = 'days'))", "as.Date(text, '%d/%m/%Y')",
  "I(as.Date(text, format = '%d/%m/%Y') - came)", "as.Date(t, tz = 'Asia/Tokyo')", "as.Date(as.numeric(came), origin = '1900-01-01')",
  "I(t >= as.POSIXct('2024-03-10', tz = 'Asia/Tokyo'))", "as.POSIXct(text, format = '%d/%m/%Y', tz = 'Europe/Paris')",
  "I(came %in% as.Date(c('2024-03-05', '2024-10-30')))", "pmin(came, as.Date('2024-06-01'))", "format(t, '%H')",
  "weekdays(t)", "months(came)", "as.numeric(format(later, '%d'))", "ns(came, knots = as.Date('2024-06-01'))",
  "cut(came, as.Date(c('2024-01-01', '2024-03-05', '2025-01-01')))", "I(abs(came - due) >= stay/2)",
  "I(came + (due - came))", "factor(as.Date(t, tz = 'America/New_York'))"
)
# Where R mixes units, picks them by size or uses another zone, the meaning is spelt out.
meant <- c(
  "I(t - came)" = "seconds(t, midnight(came))", "I(came - t)" = "seconds(midnight(came), t)",
  "I(later - t)" = "seconds(later, t)", "I(t >= due)" = "I(t >= midnight(due))",
  "I(t - min(came))" = "seconds(t, midnight(min(came)))", "I(t - '2024-03-01')" = "seconds(t, midnight('2024-03-01'))",
  "pmax(t, due)" = "pmax(t, midnight(due))", "ifelse(y > 0, t, due)" = "ifelse(y > 0, t, midnight(due))",
  "I(came + stay)" = "I(as.numeric(came) + as.numeric(stay)/86400)", "as.Date(t)" = "as.Date(format(t, '%F'))",
  "I((due - came)/stay)" = "I(86400*seconds(due, came)/as.numeric(stay))",
  "I(due - came + stay)" = "I(86400*seconds(due, came) + as.numeric(stay))",
  "I(t - came > stay)" = "I(seconds(t, midnight(came)) > as.numeric(stay))",
  "I(later > '2024-03-12')" = "I(later > as.POSIXct('2024-03-12', tz = 'Asia/Tokyo'))",
  "I(t >= '2024-03-10T07:00+02:00')" = "I(t >= as.POSIXct('2024-03-10 05:00', tz = 'UTC'))",
  "I(t %in% c('2024-03-08 02:00', '2024-11-01 05:00'))" = "I(t %in% as.POSIXct(c('2024-03-08 02:00', '2024-11-01 05:00')))"
)
cases <- list(data = raw)
rights <- c(setNames(same, same), meant)
for (right in names(rights)) {
  x <- suppressWarnings(model.matrix(as.formula(paste("y ~", rights[[right]])), d))[, -1, drop = FALSE]
  cases[[right]] <- list(names = if (right %in% same) I(colnames(x)), sums = I(as.vector(sin(seq_len(n)) %*% x)))
}
write_reference("times", cases)
