// Takes one safeguard out of a run's own schema, to show that the checker notices.

/** For each, what happens to a write `w` before the product's own function gets it. */
export const SAFEGUARD_REMOVALS = {
  fence: "w := w - 'fence';",
  // The claim is stored whatever has become of its request. The events' key is a second guard, so conflicting rows are deleted.
  claim: `for r in select jsonb_array_elements(w->'requests') loop
      if r->'events'->0->>'body' like '%"type":"claimed"%' then
        perform from threads where id = w->>'thread' for no key update;
        update requests set seq = (r->>'seen')::integer where id = (r->>'id')::uuid;
        delete from events where request_id = (r->>'id')::uuid and seq > (r->>'seen')::integer;
      end if;
    end loop;`,
};

export const removeSafeguard = (db, schema: string, safeguard: keyof typeof SAFEGUARD_REMOVALS) =>
  db.query(`
    alter function "${schema}".write_one rename to "write_one with ${safeguard}";
    create function "${schema}".write_one(w jsonb) returns json language plpgsql set search_path = "${schema}" as $$
    declare r jsonb;
    begin
      ${SAFEGUARD_REMOVALS[safeguard]}
      return "write_one with ${safeguard}"(w);
    end $$`);
