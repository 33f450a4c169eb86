name: hash_vote
_target_: fgnn.defenses.HashVote
