# Prints the seconds that one R package takes for a job. Usage: Rscript r_peers.R JOB TABLE.csv
# Needs Matching, MatchIt, optmatch and rgenoud.
suppressMessages({
  library(Matching)
  library(MatchIt)
})
options(optmatch_max_problem_size = Inf, warn = -1)
given <- commandArgs(trailingOnly = TRUE)
units <- read.csv(given[2], colClasses = "numeric")
x <- as.matrix(units[startsWith(names(units), "x")])
model <- reformulate(colnames(x), "treat")
timed <- function(job) system.time(job)[["elapsed"]]
on_covariates <- function(...) timed(matchit(model, units, distance = "mahalanobis", ...))

seconds <- switch(given[1],
  matching = timed(Match(units$y, units$treat, x, Weight = 2)),
  greedy = on_covariates(),
  optimal = on_covariates(method = "optimal"),
  full = on_covariates(method = "full"),
  score = timed(matchit(model, units, caliper = 0.2)),
  coarsened = timed(matchit(model, units, method = "cem")),
  subclass = timed(matchit(model, units, method = "subclass", subclass = 5)),
  summary = {
    matched <- matchit(model, units, caliper = 0.2)
    timed(summary(matched))
  },
  genetic = timed(GenMatch(units$treat, x,
    pop.size = 100, max.generations = 5, wait.generations = 5,
    hard.generation.limit = TRUE, print.level = 0
  ))
)
cat(seconds, "\n")
