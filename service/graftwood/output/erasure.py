from graftwood.output.files import copy_scores_without as copy_scores_without
