CREATE INDEX timeline_by_last_four ON timeline (right(split_part(entity, chr(31), 1), 4), entity)
  WHERE entity >= 'k' AND entity < 'n';
