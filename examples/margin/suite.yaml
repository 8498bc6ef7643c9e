extends: base
title: The margin attack
defenses: [none]
attacks: [margin, threshold, gap]
