# Prints the seconds that one R package takes for a job. Usage: Rscript r_peers.R JOB TABLE.csv
# Needs survival for the hazard ratio, did for the event study, and Matching, MatchIt, optmatch and
# rgenoud for the rest.
given <- commandArgs(trailingOnly = TRUE)
package <- switch(given[1],
  hazard = "survival", event_study = "did", matching = , genetic = "Matching", "MatchIt"
)
suppressMessages(library(package, character.only = TRUE))
options(optmatch_max_problem_size = Inf, warn = -1)
units <- read.csv(given[2], colClasses = "numeric")
x <- as.matrix(units[startsWith(names(units), "x")])
model <- reformulate(colnames(x), "treat")
timed <- function(job) system.time(job)[["elapsed"]]
on_covariates <- function(...) timed(matchit(model, units, distance = "mahalanobis", ...))

seconds <- switch(given[1],
  matching = timed(Match(units$y, units$treat, x, Weight = 2)),
  hazard = timed(coxph(Surv(time, died) ~ treat, units, cluster = set)),
  event_study = timed(aggte(
    att_gt("y", "period", "unit", "first", reformulate(colnames(x)), units,
      control_group = "notyettreated", bstrap = FALSE, cband = FALSE
    ),
    type = "dynamic"
  )),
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
  study = timed({
    matched <- matchit(model, units, distance = "mahalanobis", replace = TRUE)
    print(summary(matched))
    print(summary(lm(y ~ treat, match.data(matched), weights = weights)))
  }),
  genetic = timed(GenMatch(units$treat, x,
    pop.size = 100, max.generations = 5, wait.generations = 5,
    hard.generation.limit = TRUE, print.level = 0
  ))
)
cat(seconds, "\n")
